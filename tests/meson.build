executable('api-check', 'api_check.c', include_directories: includes, link_with: library,
           build_rpath: '$ORIGIN')
executable('pages-check', 'pages_check.c', include_directories: includes, link_with: [server, client])

foreach target : ['archive', 'manifest', 'request']
  executable(
    'fuzz-' + target, 'fuzz' / target + '.c', 'fuzz/scratch.c',
    get_option('fuzz') ? [] : 'fuzz/replay.c',
    include_directories: includes,
    link_with: [server, client],
    dependencies: server_needs,
    link_args: get_option('fuzz') ? '-fsanitize=fuzzer' : [],
  )
endforeach
