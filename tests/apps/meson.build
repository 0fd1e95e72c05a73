apps_tests = executable(
  'apps_tests', 'command_test.cc', 'example_test.cc', 'fork_test.cc', 'steady_state_test.cc',
  'store_commands_test.cc',
  dependencies: [test_support, apps],
)
early_fork = executable('early_fork', 'early_fork.cc', dependencies: pippin)
test('apps', apps_tests, depends: [early_fork, examples, pippin_command], timeout: 300)

subdir('check')
subdir('serve')
subdir('sim')
subdir('ycsb')
