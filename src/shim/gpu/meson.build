core_sources += files(
  'context.c',
  'context_loan.c',
  'context_refs.c',
  'driver.c',
  'idle_work.c',
  'poll.c',
  'stream.c',
  'timeline.c',
)
