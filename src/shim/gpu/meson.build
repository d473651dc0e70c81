core_sources += files(
  'alias_slab.c',
  'block.c',
  'capture.c',
  'context.c',
  'context_holds.c',
  'driver.c',
  'lull.c',
  'pool.c',
  'scratch.c',
  'staging.c',
  'stream.c',
  'timeline.c',
)
