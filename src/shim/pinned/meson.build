core_sources += files(
  'alias_slab.c',
  'block.c',
  'pool.c',
  'scratch.c',
)
