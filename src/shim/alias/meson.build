core_sources += files(
  'alias.c',
  'malloc_chunk.c',
  'move.c',
  'pieces.c',
  'plan.c',
  'record.c',
  'swap.c',
  'view.c',
)
