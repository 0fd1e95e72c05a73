app_sources += files(
  'audit.cc', 'campaign.cc', 'cluster.cc', 'cluster_trial.cc', 'caller.cc', 'lock_referee.cc', 'lock_trial.cc', 'saboteur.cc',
  'disk.cc', 'operator.cc', 'scenario.cc', 'serial.cc', 'worker.cc', 'trial.cc',
)
command_sources += files('command.cc')
