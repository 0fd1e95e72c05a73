project(
  'pippin', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  # Parsing the same headers for every source would take twice as long as all else.
  default_options: [
    'cpp_std=c++20', 'buildtype=release', 'warning_level=2', 'unity=on', 'unity_size=20',
  ],
)

compiler = meson.get_compiler('cpp')

# Makes a frame larger than a stack's guard touch the guard instead of leaping over it.
stack_probes = compiler.get_supported_arguments('-fstack-clash-protection')
add_project_arguments(
  stack_probes,
  compiler.get_supported_arguments(
    '-fno-semantic-interposition', '-Wshadow=local', '-Wnon-virtual-dtor',
    '-Wno-dangling-pointer',  # GCC cannot see that a waiter leaves its queue before it returns.
    '-Wno-restrict',  # GCC 12 sees overlaps in std::string that are not there.
  ),
  language: 'cpp',
)

fmt = dependency('fmt')
library_dependencies = [
  dependency('boost', modules: ['context'], version: '>=1.74', static: true),
  dependency('libcrypto'),
  dependency('libdw'),
  dependency('libibverbs'),
  dependency('liblz4'),
  dependency('librdmacm'),
  dependency('libssl'),
  dependency('liburing', version: '>=2.3'),
  dependency('libxxhash'),
  dependency('numa'),
  dependency('prometheus-cpp-core'),
  compiler.find_library('civetweb', has_headers: 'civetweb.h'),
  dependency('threads'),
  fmt,
]

includes = include_directories('.', 'include')
library_sources = []
library_parts = []
foreach layer : ['base', 'sched', 'runtime', 'net', 'rdma', 'rpc', 'kv', 'fs']
  subdir(layer)
endforeach

libpippin = static_library(
  'pippin', library_sources,
  include_directories: includes,
  link_whole: library_parts,
  dependencies: library_dependencies,
  install: true,
)

# What a program that has Pippin as a subproject depends on.
pippin_dep = declare_dependency(
  link_with: libpippin,
  # Nothing refers to an extension, so the linker must be told to keep it.
  link_whole: extensions.length() == 0 ? [] : static_library(
    'extensions', extensions, include_directories: includes, dependencies: library_dependencies,
  ),
  include_directories: 'include',
  compile_args: stack_probes,
  dependencies: library_dependencies,
)
meson.override_dependency('pippin', pippin_dep)
pippin = declare_dependency(include_directories: includes, dependencies: pippin_dep)

subdir('packaging')
import('pkgconfig').generate(
  libpippin,
  description: 'Fibers, RDMA, RPC and a key-value store on disaggregated memory',
  extra_cflags: [stack_probes, '-I${headers}'],
  variables: 'headers=${includedir}',
  uninstalled_variables: 'headers=${srcdir}/include',
)

if meson.is_subproject()
  subdir_done()
endif

subdir('apps')
pippin_command = executable('pippin', main, dependencies: commands, install: true)
if meson.can_run_host_binaries()
  subdir('apps/help')
endif

if get_option('examples') or get_option('tests') or get_option('peers')
  subdir('apps/examples')
endif
if get_option('tests')
  subdir('tests')
endif
if get_option('fuzzers')
  subdir('tests/fuzz')
endif
if get_option('peers')
  subdir('tools/peers')
endif
