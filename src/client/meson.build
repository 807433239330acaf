client_sources += files(
  'archives.c',
  'background.c',
  'checkpoints.c',
  'collector.c',
  'command.c',
  'forks.c',
  'entries.c',
  'handle.c',
  'images.c',
  'launch.c',
  'origin.c',
  'paths.c',
  'policy.c',
  'presets.c',
  'repl/eval.c',
  'repl/kernel.c',
  'repl/protocol.c',
  'repl/repls.c',
  'repl/shell.c',
  'requests.c',
  'review.c',
  'revision.c',
  'run.c',
  'sandboxes.c',
  'saved_templates.c',
  'secrets.c',
  'surroundings.c',
  'task.c',
  'system_view.c',
  'transfer.c',
  'verb.c',
  'view.c',
)

# What runs in a shell and in a kernel, as string literals.
foreach script : ['shell.sh', 'kernel.py']
  client_sources += custom_target(
    input: 'repl' / script,
    output: script + '.h',
    command: [find_program('../../scripts/quote-for-c'), '@INPUT@'],
    capture: true,
  )
endforeach
