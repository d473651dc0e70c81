core_sources += files(
  'host_function.c',
  'push.c',
  'work.c',
)
