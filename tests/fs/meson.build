fs_tests = executable(
  'fs_tests', 'against_kernel_test.cc', 'agent_test.cc', 'crash_test.cc',
  dependencies: test_support,
)
test('file system', fs_tests, args: '--gtest_filter=-Embedded*', timeout: 600)
test('embedded file system', fs_tests, args: '--gtest_filter=Embedded*', suite: 'cross-core')
test(
  'many seeds of the file system', fs_tests,
  args: '--gtest_filter=*Kernel*:*EveryP*', env: 'PIPPIN_TEST_SCALE=10', suite: ['long', 'files'],
  timeout: 3600,
)
test(
  'the agent for aarch64', find_program('cross_compile'),
  args: meson.project_build_root(), suite: ['long', 'packaging'], timeout: 1800,
)
