core_sources += files(
  'box.c',
  'pageable.c',
  'submit.c',
  'transfer.c',
)
