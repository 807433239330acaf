server_sources += files('calls.c', 'machine.c', 'registers.c', 'stub.S')
