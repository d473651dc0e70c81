core_sources += files(
  'fault.c',
  'holders.c',
  'lifecycle.c',
  'lines.c',
  'lock.c',
  'memory.c',
  'pages.c',
  'swap.c',
  'symbols.c',
  'threads.c',
  'vma.c',
)
