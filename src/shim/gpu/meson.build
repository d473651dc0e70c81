core_sources += files(
  'alias_slab.c',
  'block.c',
  'context.c',
  'context_holds.c',
  'driver.c',
  'lull.c',
  'poll.c',
  'pool.c',
  'scratch.c',
  'staging.c',
  'stream.c',
  'timeline.c',
)
