kv_tests = executable(
  'kv_tests',
  'fabric_test.cc', 'key_queue_test.cc', 'linearizability_test.cc', 'memory_test.cc',
  'store_test.cc',
  dependencies: test_support,
)
test('store', kv_tests, args: '--gtest_filter=-*OnFabric*', timeout: 600)
test(
  'store on shm', kv_tests,
  args: '--gtest_filter=*OnFabric*', depends: pippin_command, suite: 'cross-core', timeout: 600,
)
test(
  'store under many seeds', kv_tests,
  args: '--gtest_filter=*UnderRandomRaces*', env: {'PIPPIN_TEST_SEEDS': '1000'},
  suite: 'long', timeout: 1800,
)
