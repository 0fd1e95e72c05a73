check_tests = executable(
  'check_tests', 'checker_test.cc', 'formats_test.cc',
  dependencies: [test_support, apps],
)
test('checker', check_tests, depends: pippin_command, timeout: 300)
