core_sources += files(
  'log.c',
  'report.c',
  'settings.c',
  'size.c',
  'spanmap.c',
)
