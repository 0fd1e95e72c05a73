test('base', executable('base_tests', 'base_test.cc', 'layout_test.cc', dependencies: test_support))
