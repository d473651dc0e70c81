core_sources += files(
  'block.c',
  'pool.c',
  'scratch.c',
)
