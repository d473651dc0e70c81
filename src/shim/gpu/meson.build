core_sources += files(
  'context.c',
  'driver.c',
  'fence.c',
  'pool.c',
  'staging.c',
  'stream.c',
  'work.c',
)
