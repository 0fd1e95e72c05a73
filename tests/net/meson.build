net_tests = executable('net_tests', 'io_test.cc', dependencies: test_support)
test('sockets and files', net_tests, suite: 'cross-core', timeout: 300)
