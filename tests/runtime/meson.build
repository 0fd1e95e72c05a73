patient = executable('patient', 'patient.cc', dependencies: pippin)
runtime_tests = executable(
  'runtime_tests',
  'idle_test.cc', 'inspect_test.cc', 'library_test.cc', 'machine_test.cc', 'metrics_test.cc',
  'pipeline_test.cc', 'runtime_test.cc', 'staging_test.cc',
  dependencies: test_support,
)
# These run other programs, which TSan's build lacks.
outside = 'Scrape.*:Inspect.*:Gdb.*'
test('runtime', runtime_tests, args: '--gtest_filter=-' + outside, suite: 'cross-core', timeout: 300)
test('inspection', runtime_tests, args: '--gtest_filter=' + outside, depends: patient, timeout: 300)
