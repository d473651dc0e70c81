core_sources += files(
  'box.c',
  'part.c',
  'staging.c',
  'submit.c',
  'transfer.c',
)
