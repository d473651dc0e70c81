core_sources += files(
  'box.c',
  'pageable.c',
  'part.c',
  'staging_buffer.c',
  'submit.c',
  'transfer.c',
)
