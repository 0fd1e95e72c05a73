executable('cuckoo_ycsb', 'cuckoo_ycsb.cc', dependencies: apps)
executable(
  'btree_ycsb', 'btree_ycsb.cc', cpp_args: '-DNDEBUG',
  dependencies: [apps, dependency('absl_btree')],
)
executable(
  'boost_fibers', 'boost_fibers.cc',
  dependencies: [pippin, dependency('boost', modules: ['fiber', 'context'], static: true)],
)
foreach name : ['idle', 'session_load']
  executable(name, name + '.cc', dependencies: pippin)
endforeach

asio = [dependency('boost'), dependency('threads')]
executable('asio_echo', 'asio_echo.cc', dependencies: asio)
executable(
  'asio_echo_uring', 'asio_echo.cc',
  cpp_args: ['-DBOOST_ASIO_HAS_IO_URING', '-DBOOST_ASIO_DISABLE_EPOLL'],
  dependencies: [asio, dependency('liburing')],
)
