core_sources += files(
  'arguments.c',
  'layout.c',
  'layout_probe.c',
  'translate.c',
)
