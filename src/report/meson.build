# The command builds these too, to read and print a report.
totals_sources = files('totals.c')

core_sources += totals_sources + files(
  'figures.c',
  'report.c',
  'report_file.c',
)
