executable('api-check', 'api_check.c', include_directories: includes, link_with: library,
           build_rpath: '$ORIGIN')
foreach name : ['eviction', 'pages', 'rules']
  executable(name + '-check', name + '_check.c', include_directories: includes,
             link_with: [server, client], dependencies: server_needs)
endforeach

foreach target : ['archive', 'frames', 'manifest', 'proxy', 'request', 'serve']
  executable(
    'fuzz-' + target, 'fuzz' / target + '.c', 'fuzz/scratch.c',
    get_option('fuzz') ? [] : 'fuzz/replay.c',
    include_directories: includes,
    link_with: [serve, server, client],
    dependencies: server_needs,
    link_args: get_option('fuzz') ? '-fsanitize=fuzzer' : [],
  )
endforeach
