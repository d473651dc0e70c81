core_sources += files(
  'alias.c',
  'pieces.c',
  'plan.c',
  'record.c',
  'swap.c',
  'view.c',
)
