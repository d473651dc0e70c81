core_sources += files(
  'coherence.c',
  'merge.c',
  'mirror.c',
  'sweep.c',
)
