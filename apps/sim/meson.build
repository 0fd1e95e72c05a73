app_sources += files(
  'audit.cc', 'campaign.cc', 'cluster.cc', 'cluster_trial.cc', 'caller.cc', 'lock_referee.cc', 'lock_trial.cc', 'saboteur.cc',
  'scenario.cc', 'serial.cc', 'worker.cc', 'trial.cc',
)
command_sources += files('command.cc')
