rdma_tests = executable(
  'rdma_tests', 'conformance_test.cc', 'memnode_test.cc', 'memory_test.cc', 'protocol_test.cc',
  'sim_test.cc', 'tcp_test.cc', 'verbs_test.cc',
  dependencies: test_support,
)
test(
  'memory node', rdma_tests,
  args: '--gtest_filter=-*OnFabric*:SoftRoce.*', depends: pippin_command, timeout: 300,
)
test(
  'verbs on tcp', rdma_tests,
  args: '--gtest_filter=*OnFabric*', env: 'PIPPIN_TEST_LISTEN=tcp://127.0.0.1:0',
  depends: pippin_command, suite: 'cross-core', timeout: 300,
)
test(
  'verbs on shm', rdma_tests,
  args: '--gtest_filter=*OnFabric*', depends: pippin_command, suite: 'cross-core', timeout: 300,
)

# For tests/apps/serve/test_nics.py.
shared_module(
  'nic_profiles', 'nic_profiles.cc',
  dependencies: dependency('dl'), override_options: 'b_sanitize=none',
)
