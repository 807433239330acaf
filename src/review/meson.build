cli_sources += files(
  'apply.c',
  'commit.c',
  'guarded.c',
  'merge.c',
  'patch.c',
  'plan.c',
  'session.c',
)
