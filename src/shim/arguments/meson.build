core_sources += files(
  'arguments.c',
  'explain.c',
  'judge.c',
  'kernel.c',
  'layout.c',
  'layout_probe.c',
  'mangled.c',
  'translate.c',
)
