app_sources += files(
  'audit.cc', 'campaign.cc', 'caller.cc', 'saboteur.cc', 'scenario.cc', 'trial.cc',
)
command_sources += files('command.cc')
