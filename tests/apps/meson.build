apps_tests = executable(
  'apps_tests', 'command_test.cc', 'example_test.cc', 'fork_test.cc', 'steady_state_test.cc',
  'store_commands_test.cc',
  dependencies: [test_support, apps],
)
test('apps', apps_tests, depends: [examples, pippin_command], timeout: 300)

subdir('check')
subdir('serve')
subdir('sim')
subdir('ycsb')
