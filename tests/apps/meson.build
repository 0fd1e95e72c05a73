visits = executable('visits', '../../apps/examples/visits.cc', dependencies: pippin)
apps_tests = executable(
  'apps_tests', 'example_test.cc', 'steady_state_test.cc',
  dependencies: test_support,
)
test('apps', apps_tests, depends: [visits, pippin_command], timeout: 300)

subdir('check')
subdir('sim')
subdir('ycsb')
