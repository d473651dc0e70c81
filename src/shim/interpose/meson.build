interpose_sources = files(
  'advice.c',
  'deepbind.c',
  'dlsym.c',
  'entries.c',
  'fork.c',
  'hooks.c',
  'jumps.S',
  'proc_address.c',
  'process.c',
  'signals.c',
)
