runtime_tests = executable(
  'runtime_tests', 'machine_test.cc', 'metrics_test.cc', 'runtime_test.cc',
  dependencies: test_support,
)
test('runtime', runtime_tests, args: '--gtest_filter=-Scrape.*', suite: 'cross-core', timeout: 300)
test('metrics', runtime_tests, args: '--gtest_filter=Scrape.*', timeout: 300)
