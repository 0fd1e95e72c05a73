gtest = [dependency('gtest', main: true, version: '>=1.12'), dependency('gmock', version: '>=1.12')]

test_support = declare_dependency(
  link_with: static_library(
    'test_support', 'support/memory_node.cc', 'support/process.cc',
    cpp_args: [
      '-DPIPPIN_SOURCE_ROOT="@0@"'.format(meson.project_source_root()),
      '-DPIPPIN_BUILD_ROOT="@0@"'.format(meson.project_build_root()),
    ],
    dependencies: pippin,
  ),
  # Optimizing instrumented tests takes far longer than it saves.
  compile_args: get_option('b_sanitize') == 'none' ? [] : '-Og',
  dependencies: [pippin, gtest],
)

# Linked twice, it would be registered twice.
ticket_lock = files('../kv/extensions/ticket_lock.cc')
if ticket_lock[0] in extensions
  ticket_lock = []
endif

# Each is a program named NAME_tests in its folder of the build.
foreach folder : [
  'base', 'sched', 'runtime', 'net', 'rdma', 'rpc', 'kv', 'fs', 'apps', 'models', 'packaging',
  'tools',
]
  subdir(folder)
endforeach
