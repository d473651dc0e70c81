core_sources += files(
  'choose.c',
  'context_end.c',
  'known.c',
  'neighbours.c',
  'promote.c',
  'range.c',
  'register.c',
  'run.c',
  'stale.c',
  'table.c',
  'translation.c',
  'validate.c',
)
