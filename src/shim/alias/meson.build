core_sources += files(
  'alias.c',
  'alias_plan.c',
  'alias_survey.c',
  'route.c',
)
