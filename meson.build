project(
  'pippin', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  # Parsing the same headers for every source would take twice as long as all else.
  default_options: [
    'cpp_std=c++20', 'buildtype=release', 'warning_level=2', 'unity=on', 'unity_size=20',
    'b_ndebug=if-release',  # Else meson 1.4 and later turn on the standard library's checks.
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
    '-Wno-free-nonheap-object',  # GCC 16 sees one in CLI11 that is not there.
  ),
  language: 'cpp',
)

# Some distributions have Boost only as shared libraries. meson may then still find a static one,
# which it takes for headers alone.
boost = dependency('boost', modules: ['context'], version: '>=1.74', static: true, required: false)
uses_boost = '''
  #include <boost/context/detail/fcontext.hpp>
  int main() { return boost::context::detail::make_fcontext(nullptr, 0, nullptr) == nullptr; }'''
if not boost.found() or not compiler.links(uses_boost, dependencies: boost, name: 'static Boost')
  boost = dependency('boost', modules: ['context'], version: '>=1.74')
endif
fmt = dependency('fmt', version: '>=9.1')
xxhash = dependency('libxxhash', version: '>=0.8.1')

# What a program links with. The layers add their optional libraries.
linked = [
  boost, fmt, xxhash,
  dependency('dl'),
  dependency('liblz4', version: '>=1.9.3'),
  dependency('prometheus-cpp-core', version: '>=1.0'),
  dependency('threads'),
  compiler.find_library('civetweb', has_headers: 'civetweb.h'),
]
assert(
  compiler.compute_int(
    'CIVETWEB_VERSION_MAJOR * 100 + CIVETWEB_VERSION_MINOR', prefix: '#include <civetweb.h>',
    low: 0, high: 1000,
  ) >= 115,
  'Pippin needs civetweb 1.15 or later',
)

# What it loads when it first needs it. The build takes only the headers.
loaded = []
foreach name, version : {
  'libdw': '>=0.186', 'libibverbs': '>=1.14', 'librdmacm': '>=1.3', 'libssl': '>=3.0',
  'numa': '>=2.0.14',
}
  loaded += dependency(name, version: version).partial_dependency(compile_args: true, includes: true)
endforeach

# For each option: the library, its oldest version, the feature that needs it, and Debian's packages.
optional = {}
foreach option, needs : {
  'dpdk': ['libdpdk', '22.11', 'The user-level UDP stack', 'libdpdk-dev'],
  'etcd': ['libcurl', '7.81', 'Clustering through etcd', 'libcurl4-openssl-dev'],
  'fuse': ['fuse3', '3.10', 'pippin fs mount', 'libfuse3-dev fuse3'],
  'io_uring': ['liburing', '2.3', 'io_uring', 'liburing-dev'],
}
  library = dependency(
    needs[0], version: '>=' + needs[1], method: 'pkg-config', include_type: 'system',
    required: get_option(option),
  )
  if not library.found() and not get_option(option).disabled()
    message('@0@ is off: it needs @1@ @2@ or later (apt install @3@)'.format(
      needs[2], needs[0], needs[1], needs[3],
    ))
  endif
  optional += {option: library}
endforeach

includes = include_directories('.', 'include')
library_sources = []
library_parts = []
foreach layer : ['base', 'sched', 'runtime', 'net', 'rdma', 'rpc', 'etcd', 'kv', 'fs']
  subdir(layer)
endforeach

libpippin = static_library(
  'pippin', library_sources,
  include_directories: includes,
  link_whole: library_parts,
  dependencies: [linked, loaded],
  install: true,
)

# No public header includes a dependency's, so programs get none of their compiler flags.
link_only = []
foreach library : linked
  link_only += library.partial_dependency(link_args: true, links: true)
endforeach

# What a program that has Pippin as a subproject depends on.
pippin_dep = declare_dependency(
  link_with: libpippin,
  # Nothing refers to an extension, so the linker must be told to keep it.
  link_whole: extensions.length() == 0 ? [] : static_library(
    'extensions', extensions, include_directories: includes, dependencies: [linked, loaded],
  ),
  include_directories: 'include',
  compile_args: stack_probes,
  dependencies: link_only,
)
meson.override_dependency('pippin', pippin_dep)
pippin = declare_dependency(include_directories: includes, dependencies: [pippin_dep, linked, loaded])

subdir('packaging')

if meson.is_subproject()
  subdir_done()
endif

version_macro = '-DPIPPIN_VERSION="@0@"'.format(meson.project_version())
subdir('server')
subdir('testing')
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
