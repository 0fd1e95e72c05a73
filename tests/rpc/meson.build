rpc_tests = executable(
  'rpc_tests', 'call_test.cc', 'protocol_test.cc', 'serialize_test.cc', 'simulated_test.cc',
  dependencies: test_support,
)
test('serialization, and simulated calls', rpc_tests, args: '--gtest_filter=-*OnTransport*:Rpc*')
test(
  'calls', rpc_tests,
  args: '--gtest_filter=*OnTransport*:RpcProtocol.*', depends: pippin_command,
  suite: 'cross-core', timeout: 300,
)
if get_option('b_sanitize') == 'none'
  test('messages of the compiler', files('refusals'), args: compiler.cmd_array(), timeout: 120)
endif
