python.install_sources(
  'deltabox/__init__.py',
  'deltabox/_async.py',
  'deltabox/_errors.py',
  'deltabox/_files.py',
  'deltabox/_images.py',
  'deltabox/_linux_only.py',
  'deltabox/_native.py',
  'deltabox/_process.py',
  'deltabox/_repl.py',
  'deltabox/_results.py',
  'deltabox/_sandbox.py',
  'deltabox/_steps.py',
  'deltabox/_store.py',
  'deltabox/_tasks.py',
  'deltabox/aio.py',
  'deltabox/harbor.py',
  'deltabox/inspect_ai.py',
  'deltabox/langgraph.py',
  'deltabox/mini_swe_agent.py',
  'deltabox/py.typed',
  'deltabox/ray.py',
  subdir: 'deltabox',
)

# The library starts the daemon from beside itself, wherever pip puts the command.
custom_target(
  input: program,
  output: 'deltabox',
  command: ['cp', '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: package_dir,
  install_tag: 'python-runtime',
)
