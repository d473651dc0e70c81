interpose_sources = files(
  'advice.c',
  'deepbind.c',
  'dlsym.c',
  'dlsym_entry.S',
  'entries.c',
  'fork.c',
  'hooks.c',
  'proc_address.c',
  'process.c',
)
