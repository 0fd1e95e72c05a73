serve_tests = executable('serve_tests', 'protocol_session_test.cc', dependencies: [test_support, apps])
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
test(
  'fail-over and restart', find_program('run'),
  args: [meson.project_build_root(), 'test_cluster.FailOver', 'test_cluster.Persistence'],
  depends: pippin_command, timeout: 600,
)
test(
  'stopping, and etcd', find_program('run'),
  args: [meson.project_build_root(), 'test_stopping.Stopping', 'test_etcd.Etcd'],
  depends: pippin_command, timeout: 600,
)
test(
  'crashes, dumps, paused clients and full nodes', find_program('run'),
  args: [meson.project_build_root(), 'test_durability'], depends: pippin_command, timeout: 900,
)
test(
  'a cluster in operation', find_program('run'),
  args: [meson.project_build_root(), 'test_cluster.Operation'],
  depends: pippin_command, suite: ['long', 'clusters'], timeout: 600,
)
foreach seed : ['0', '1']
  test(
    'procedures of an operator ' + seed, find_program('python3'),
    args: ['-B', '-m', 'comparison.fault_rounds', pippin_command, '--seed', seed, '--procedures'],
    env: {'PYTHONPATH': meson.project_source_root() / 'tools'}, suite: ['long', 'clusters'], timeout: 900,
  )
  test(
    'rounds of faults ' + seed, find_program('python3'),
    args: ['-B', '-m', 'comparison.fault_rounds', pippin_command, '--seed', seed],
    env: {'PYTHONPATH': meson.project_source_root() / 'tools'}, suite: ['long', 'clusters'], timeout: 900,
  )
endforeach
test(
  'mounted file system', find_program('run'),
  args: [meson.project_build_root(), 'test_files.Mount', 'test_files.RestoredEtcd'], depends: pippin_command, timeout: 600,
)
test(
  'programs on a mount, and chains', find_program('isolated'),
  args: [
    meson.project_build_root(), 'test_files.Namespaces', 'test_files.Chain', 'test_files.Programs',
  ],
  depends: pippin_command, suite: ['long', 'files'], timeout: 1800,
)
foreach name, module : {
  'alerts and the dashboard': 'test_monitoring',
  'help, man page and completion': 'test_help',
  'stored formats': 'test_formats',
  'instructions and verbs per operation': 'test_counts',
}
  test(
    name, find_program('run'),
    args: [meson.project_build_root(), module], depends: pippin_command, timeout: 300,
    suite: 'unsanitized',
  )
endforeach
