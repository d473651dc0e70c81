core_sources += files(
  'coherence.c',
  'comparers.c',
  'mirror.c',
  'sweep.c',
  'twin.c',
)
