cli11 = dependency('CLI11', version: '>=2.1.2')
version_macro = '-DPIPPIN_VERSION="@0@"'.format(meson.project_version())

# What reads the command line; all else is in a library, for tests and peers to use too.
main = files('main.cc')
command_sources = files(
  'cluster/command.cc', 'doctor/command.cc', 'help/command.cc', 'help/completion.cc',
  'help/examples.cc', 'help/man_page.cc', 'inspect/command.cc',
  'kv/command.cc', 'kv/dump.cc', 'memnode/command.cc', 'nic/command.cc', 'nic/setup.cc',
)
app_sources = files('common_flags.cc', 'messages.cc', 'output_file.cc', 'text_file.cc')
foreach folder : ['bench', 'check', 'fs', 'serve', 'sim', 'ycsb']
  subdir(folder)
endforeach

apps = declare_dependency(
  link_with: static_library('apps', app_sources, dependencies: [pippin, cli11, json]),
  dependencies: [serve, pippin, cli11, json],
)
commands = declare_dependency(
  link_with: static_library('commands', command_sources, dependencies: apps),
  compile_args: version_macro,
  dependencies: [mount, apps],
)
