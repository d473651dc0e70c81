interpose_sources = files(
  'dlsym.c',
  'dlsym_entry.S',
  'entries.c',
  'hooks.c',
  'proc_address.c',
  'process.c',
)
