cli11 = dependency('CLI11', version: '>=2.1.2')
toml = dependency('tomlplusplus', version: '>=3.3')

# What reads the command line; all else is in a library, for tests and peers to use too.
main = files('main/main.cc')
command_sources = files(
  'check/command.cc', 'serve/command.cc', 'sim/command.cc',
  'cluster/command.cc', 'doctor/command.cc', 'help/command.cc', 'help/completion.cc',
  'help/examples.cc', 'help/man_page.cc', 'inspect/command.cc',
  'kv/command.cc', 'kv/dump.cc', 'memnode/command.cc', 'nic/command.cc', 'nic/setup.cc',
)
app_sources = files('common_flags.cc', 'serve/config_file.cc', 'table.cc')
foreach folder : ['bench', 'fs', 'ycsb']
  subdir(folder)
endforeach

apps = declare_dependency(
  link_with: static_library('apps', app_sources, dependencies: [pippin, cli11, json, toml]),
  dependencies: [server, testing, pippin, cli11, json],
)
commands = declare_dependency(
  link_with: static_library('commands', command_sources, dependencies: apps),
  compile_args: version_macro,
  dependencies: [mount, apps],
)
