app_sources += files(
  'chains.cc', 'checker.cc', 'describe.cc', 'edn.cc', 'formats.cc', 'jepsen_format.cc',
  'pippin_format.cc', 'search.cc', 'steps.cc',
)
command_sources += files('command.cc')
