test(
  'scripts', find_program('python3'),
  args: [files('test_scripts.py'), executable('planted_tests', 'planted_test.cc', dependencies: gtest)],
  suite: 'unsanitized', timeout: 300,
)
