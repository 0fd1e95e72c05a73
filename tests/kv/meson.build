kv_tests = executable(
  'kv_tests',
  'checkpoint_test.cc',
  'cluster_plan_test.cc', 'cluster_test.cc', 'cluster_lock_test.cc', 'full_cluster_test.cc',
  'conformance_test.cc', 'cost_test.cc', 'fabric_test.cc', 'index_test.cc', 'key_queue_test.cc',
  'linearizability_test.cc', 'pipeline_test.cc',
  'lock_test.cc', 'memory_test.cc', 'operations_test.cc', 'store_test.cc',
  'timeout_test.cc', 'transaction_test.cc', 'typed_test.cc', ticket_lock,
  dependencies: [test_support, apps],
)
test('store', kv_tests, args: '--gtest_filter=-*OnFabric*:Thousands/*', timeout: 600)
test(
  'thousands of cores', kv_tests,
  args: '--gtest_filter=Thousands/*', suite: ['long', 'seeds'], timeout: 900,
)
test(
  'store on shm', kv_tests,
  args: '--gtest_filter=*OnFabric*', depends: pippin_command, suite: 'cross-core', timeout: 600,
)
test(
  'store on tcp', kv_tests,
  args: '--gtest_filter=*OnFabric*', env: 'PIPPIN_TEST_LISTEN=tcp://127.0.0.1:0',
  depends: pippin_command, suite: ['long', 'clusters'], timeout: 600,
)
