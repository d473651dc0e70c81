core_sources += files(
  'box.c',
  'pageable.c',
  'part.c',
  'submit.c',
  'transfer.c',
)
