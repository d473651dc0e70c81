core_sources += files(
  'choose.c',
  'join.c',
  'lifetime.c',
  'promote.c',
  'registry.c',
  'stale.c',
  'table.c',
  'translation.c',
)
