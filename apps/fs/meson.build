command_sources += files('command.cc')

fuse = dependency('fuse3', include_type: 'system', required: get_option('fuse'))
mount = declare_dependency(
  link_with: static_library(
    'mount', fuse.found() ? ['mount.cc', 'operations.cc'] : 'absent.cc',
    dependencies: [pippin, fuse],
  ),
  dependencies: fuse.partial_dependency(link_args: true, links: true),
)
