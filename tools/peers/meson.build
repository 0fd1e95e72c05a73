# tools/compare fetches Boost's latest headers for its table.
if get_option('flat_map') != ''
  foreach name : ['flat_map_calls', 'flat_map_ycsb']
    executable(
      name, name + '.cc', cpp_args: ['-DNDEBUG', '-isystem', get_option('flat_map')],
      dependencies: apps,
    )
  endforeach
endif
executable(
  'btree_ycsb', 'btree_ycsb.cc', cpp_args: '-DNDEBUG',
  dependencies: [apps, dependency('absl_btree')],
)
executable(
  'boost_fibers', 'boost_fibers.cc',
  dependencies: [pippin, dependency('boost', modules: ['fiber', 'context'], static: true)],
)
foreach name : ['bare_switch', 'blocking_echo', 'hello', 'idle', 'session_load']
  executable(name, name + '.cc', dependencies: pippin)
endforeach
# With this in place of the gateway to etcd, the linker leaves libcurl out.
executable('hello_without_curl', 'hello.cc', '../../etcd/absent.cc', dependencies: pippin)

# Asio has io_uring from Boost 1.78. Where the system's is older, tools/compare unpacks a newer one.
asio = declare_dependency(
  compile_args: get_option('asio') == '' ? [] : ['-isystem', get_option('asio')],
  dependencies: [dependency('boost'), dependency('threads')],
)
executable('asio_echo', 'asio_echo.cc', dependencies: asio)
if get_option('asio') != '' or boost.version().version_compare('>=1.78')
  executable(
    'asio_echo_uring', 'asio_echo.cc',
    cpp_args: ['-DBOOST_ASIO_HAS_IO_URING', '-DBOOST_ASIO_DISABLE_EPOLL'],
    dependencies: [asio, dependency('liburing')],
  )
endif

here = meson.current_source_dir()
protobuf_code = custom_target(
  input: 'shapes.proto',
  output: ['shapes.pb.cc', 'shapes.grpc.pb.cc', 'shapes.pb.h', 'shapes.grpc.pb.h'],
  command: [
    find_program('protoc'), '-I', here, '--cpp_out=@OUTDIR@', '--grpc_out=@OUTDIR@',
    '--plugin=protoc-gen-grpc=' + find_program('grpc_cpp_plugin').full_path(), here / 'shapes.proto',
  ],
)
flatbuffers_code = custom_target(
  input: 'shapes.fbs',
  output: 'shapes_generated.h',
  command: [find_program('flatc'), '--cpp', '-o', '@OUTDIR@', '@INPUT@'],
)
capnp_code = custom_target(
  input: 'shapes.capnp',
  output: ['shapes.capnp.c++', 'shapes.capnp.h'],
  command: [
    find_program('capnp'), 'compile', '-oc++:@OUTDIR@', '--src-prefix', here, here / 'shapes.capnp',
  ],
)
alias_target('schemas', protobuf_code, flatbuffers_code, capnp_code)

# Each is one unit with its generated code, which the compiler may then inline.
foreach name, needs : {
  'protobuf_shapes': [[protobuf_code[0], protobuf_code[2]], ['protobuf']],
  'flatbuffers_shapes': [flatbuffers_code, []],
  'capnp_shapes': [capnp_code, ['capnp-rpc']],
  'grpc_echo': [protobuf_code, ['protobuf', 'grpc++']],
  'capnp_echo': [capnp_code, ['capnp-rpc']],
}
  libraries = [pippin]
  foreach library : needs[1]
    libraries += dependency(library, static: false)
  endforeach
  executable(
    name, name + '.cc', needs[0],
    cpp_args: ['-DNDEBUG', '-Wno-non-virtual-dtor'], dependencies: libraries,
  )
endforeach
