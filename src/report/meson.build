# The command builds these too, to read a process's figures and advise on them.
totals_sources = files('advice.c', 'totals.c')

core_sources += totals_sources + files(
  'figures.c',
  'report.c',
  'report_file.c',
)
