command_sources += files('command.cc')

fuse = optional['fuse']
mount = declare_dependency(
  link_with: static_library(
    'mount', fuse.found() ? ['mount.cc', 'operations.cc'] : 'absent.cc',
    dependencies: [pippin, fuse],
  ),
  dependencies: fuse.partial_dependency(link_args: true, links: true),
)
