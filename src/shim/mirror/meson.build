core_sources += files(
  'coherence.c',
  'comparers.c',
  'mirror.c',
  'round.c',
  'sweep.c',
  'twin.c',
)
