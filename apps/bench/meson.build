app_sources += files(
  'requests.cc', 'stage_trial.cc',
  'cider/experiments.cc', 'cider/testbed.cc',
  'transactions/bank.cc', 'transactions/tatp.cc',
  'transactions/tpcc.cc', 'transactions/tpcc_data.cc',
)
command_sources += files(
  'calls_command.cc', 'cluster_command.cc', 'echo_command.cc', 'fs_command.cc', 'lock_command.cc', 'rpc_command.cc',
  'sched_command.cc', 'serialize_command.cc', 'serve_command.cc', 'stages_command.cc',
  'store_command.cc', 'suite.cc', 'udp_command.cc', 'udp_load.cc', 'verbs_command.cc',
  'cider/command.cc',
  'transactions/command.cc',
)
