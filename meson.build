project(
  'deltabox', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

if host_machine.system() != 'linux' or host_machine.cpu_family() not in ['x86_64', 'aarch64']
  error('deltabox runs only on Linux, on x86-64 or arm64')
endif

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DDELTABOX_VERSION="@0@"'.format(meson.project_version()),
  '-fsigned-char',
  '-Wshadow',
  '-Wmissing-prototypes',
  language: 'c',
)

includes = include_directories('include', 'src')
jansson = dependency('jansson')
# The command copies itself into sandboxes, whose images may have no library but glibc.
static_jansson = dependency('jansson', static: true)
# Only the keeper uses these, and the command starts sooner if it need not load them.
zstd = dependency('libzstd', static: true)
xxhash = dependency('libxxhash').partial_dependency(compile_args: true)

subdir('src')

client = static_library(
  'client', base_sources + client_sources,
  include_directories: includes,
  dependencies: jansson.partial_dependency(compile_args: true),
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

# Loaded only to import an image.
archive = dependency('libarchive').partial_dependency(compile_args: true)
# Loaded only by a proxy that has TLS to speak.
openssl = dependency('openssl', version: '>=3').partial_dependency(compile_args: true)
# Loaded only by `deltabox serve`.
http = dependency('libmicrohttpd').partial_dependency(compile_args: true)
zlib = dependency('zlib').partial_dependency(compile_args: true)
llhttp = dependency('libllhttp', version: '>=8', static: true, required: false)
if not llhttp.found()
  # Debian 12 has only its sources.
  sources = '/usr/share/llhttp'
  if not import('fs').exists(sources / 'llhttp.c')
    error('llhttp is missing: install libllhttp-dev, or on Debian 12 node-llhttp')
  endif
  headers = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(
    include_directories: headers,
    link_with: static_library(
      'llhttp', sources / 'api.c', sources / 'http.c', sources / 'llhttp.c',
      include_directories: headers,
      c_args: '-w',
    ),
  )
endif
server_needs = [static_jansson, zstd, xxhash, archive, openssl, http, zlib, llhttp, dependency('threads')]
server = static_library(
  'server', server_sources,
  include_directories: includes,
  dependencies: server_needs,
)

serve = static_library(
  'serve', serve_sources,
  include_directories: includes,
  dependencies: server_needs,
)

# In a wheel, the command and the library live inside the Python package.
wheel = get_option('wheel')
if wheel
  python = import('python').find_installation(pure: false)
  package_dir = python.get_install_dir() / 'deltabox'
endif

program = executable(
  'deltabox', cli_sources,
  include_directories: includes,
  link_with: [serve, server, client],
  dependencies: server_needs,
  install: true,
)

library = shared_library(
  'deltabox',
  link_whole: client,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'src/libdeltabox.map',
  dependencies: jansson,
  install: true,
  kwargs: wheel ? {'install_dir': package_dir} : {'soversion': '0'},
)

if wheel
  subdir('python')
else
  subdir('bench')
  subdir('tests')
  foreach made : [
    ['deltabox.1', ['manual'], get_option('mandir') / 'man1'],
    ['deltabox.bash', ['completion', 'bash'], get_option('datadir') / 'bash-completion/completions'],
    ['deltabox.fish', ['completion', 'fish'], get_option('datadir') / 'fish/vendor_completions.d'],
  ]
    custom_target(
      output: made[0], command: [program, made[1]], capture: true, install: true, install_dir: made[2],
    )
  endforeach
  install_headers('include/deltabox.h')
  install_man('docs/deltabox.3')
  executable('speculate', 'examples/speculate.c', include_directories: includes, link_with: library)
  import('pkgconfig').generate(library, description: 'Checkpoint, roll back and fork sandboxes')
endif
