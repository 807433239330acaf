base_sources = []
client_sources = []
cli_sources = []
server_sources = []

foreach layer : [
  'base', 'store', 'jail', 'net', 'fs', 'proc', 'engine', 'daemon', 'client', 'review', 'agent',
  'serve', 'cli',
]
  subdir(layer)
endforeach
