executable('api-check', 'api_check.c', include_directories: includes, link_with: library,
           build_rpath: '$ORIGIN')
executable('pages-check', 'pages_check.c', '../src/store/pages.c', include_directories: includes,
           link_with: client)
