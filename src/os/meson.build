core_sources += files(
  'fault.c',
  'holders.c',
  'lines.c',
  'memory.c',
  'pages.c',
  'swap.c',
  'symbols.c',
  'threads.c',
  'vma.c',
)
