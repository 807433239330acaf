server_sources += files(
  'commands.c',
  'daemon.c',
  'files.c',
  'forks.c',
  'images.c',
  'keeper.c',
  'keeper_start.c',
  'reports.c',
  'requests.c',
  'review.c',
  'storage.c',
)
