app_sources += files('cider_suite.cc', 'results.cc', 'testbed.cc')
command_sources += files('command.cc')
