core_sources += files(
  'backing.c',
  'chunked.c',
  'mapped.c',
  'merged.c',
  'native.c',
  'pageable.c',
  'same_address.c',
  'shared_pages.c',
  'snapshot.c',
)
