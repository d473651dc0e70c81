# These allocate nothing and keep no state, so the allocator and the command build them too.
options_sources = files('options.c', 'size.c')
output_sources = files('output.c')

core_sources += options_sources + output_sources + files(
  'cache.c',
  'log.c',
  'page_mark.c',
  'settings.c',
  'spanmap.c',
)
