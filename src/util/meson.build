# These allocate nothing and keep no state, so the allocator and the command build them too.
options_sources = files('options.c', 'size.c')
totals_sources = files('output.c', 'totals.c')

core_sources += options_sources + totals_sources + files(
  'figures.c',
  'cache.c', 'log.c',
  'report.c',
  'report_file.c',
  'settings.c',
  'spanmap.c',
)
