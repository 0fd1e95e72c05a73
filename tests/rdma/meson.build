rdma_tests = executable('rdma_tests', 'conformance_test.cc', dependencies: test_support)
test('rdma', rdma_tests, depends: pippin_command, timeout: 600)
