app_sources += files('cider_suite.cc', 'results.cc', 'testbed.cc')
command_sources += files(
  'cider_command.cc', 'echo_command.cc', 'lock_command.cc', 'sched_command.cc', 'suite.cc',
  'verbs_command.cc',
)
