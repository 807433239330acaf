server_sources += files('calls.c', 'machine.c', 'registers.c', 'stop.c', 'stub.S', 'vectors.c')
