cli_sources += files(
  'claude.c',
  'claude_settings.c',
  'codex.c',
  'codex_flags.c',
  'codex_server.c',
  'control_socket.c',
  'excerpt.c',
  'exec_guard.c',
  'hook.c',
  'launch.c',
  'mcp.c',
  'tools.c',
)
