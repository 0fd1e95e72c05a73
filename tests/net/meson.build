net_tests = executable(
  'net_tests', 'io_test.cc', 'stack_test.cc', 'udp_test.cc',
  dependencies: test_support,
)
test('sockets and files', net_tests, args: '--gtest_filter=-UdpStack.*', suite: 'cross-core', timeout: 300)
test('UDP stack', net_tests, args: '--gtest_filter=UdpStack.*', timeout: 300)
test(
  'UDP stack against Linux', find_program('against_linux'),
  args: meson.project_build_root(), depends: [pippin_command, examples], timeout: 300,
)
