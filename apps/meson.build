cli11 = dependency('CLI11')
json = dependency('nlohmann_json')

command_sources = files('main.cc', 'common_flags.cc', 'memnode/command.cc')
command_dependencies = [pippin, cli11, json]
subdir('ycsb')
