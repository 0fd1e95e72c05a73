sched_tests = executable(
  'sched_tests', 'channel_test.cc', 'fiber_test.cc', 'stack_test.cc', 'structure_test.cc',
  'sync_test.cc', 'timer_wheel_test.cc',
  dependencies: test_support,
)
# TSan cannot hold as many fibers as the tests of stacks make.
test('fibers', sched_tests, args: '--gtest_filter=-Stacks.*', suite: 'cross-core', timeout: 300)
test('stacks', sched_tests, args: '--gtest_filter=Stacks.*', timeout: 300)
