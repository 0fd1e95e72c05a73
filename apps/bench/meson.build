app_sources += files('cider_suite.cc', 'requests.cc', 'results.cc', 'stage_trial.cc', 'tatp.cc', 'testbed.cc', 'tpcc.cc', 'tpcc_data.cc')
command_sources += files(
  'cider_command.cc', 'cluster_command.cc', 'echo_command.cc', 'lock_command.cc',
  'fs_command.cc', 'sched_command.cc', 'suite.cc',
  'rpc_command.cc', 'serialize_command.cc', 'store_command.cc', 'transactions_command.cc',
  'serve_command.cc', 'stages_command.cc', 'udp_command.cc', 'udp_load.cc', 'verbs_command.cc',
)
