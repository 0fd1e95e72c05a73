test(
  'ycsb',
  executable(
    'ycsb_tests',
    'command_test.cc', 'distribution_test.cc', 'driver_test.cc', 'properties_test.cc',
    'records_test.cc', 'team_test.cc', 'workload_test.cc',
    dependencies: [test_support, apps],
  ),
  depends: pippin_command,
  timeout: 300,
)
