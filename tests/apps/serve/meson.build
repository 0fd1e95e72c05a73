serve_tests = executable('serve_tests', 'dialogue_test.cc', dependencies: [test_support, apps])
test('server', serve_tests, depends: pippin_command, timeout: 300)

foreach name, tests : {
  'server against Redis and memcached': ['test_like_redis', 'test_like_memcached', 'test_clients'],
  'server in operation': ['test_operation.Settings', 'test_operation.Limits'],
}
  test(
    name, find_program('run'),
    args: [meson.project_build_root(), tests], depends: pippin_command, timeout: 600,
  )
endforeach
test(
  'front ends', find_program('run'),
  args: [meson.project_build_root(), 'test_operation.UnrulyClients', 'test_operation.FrontEnds'],
  depends: pippin_command, suite: 'cross-core', timeout: 600,
)
