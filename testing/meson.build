# The simulator's trials and the history checker, for `pippin sim`, `pippin check` and the tests.
testing = declare_dependency(
  link_with: static_library(
    'testing',
    'history/chains.cc', 'history/checker.cc', 'history/describe.cc', 'history/edn.cc',
    'history/formats.cc', 'history/jepsen_format.cc', 'history/pippin_format.cc', 'history/search.cc',
    'history/steps.cc',
    'sim/audit.cc', 'sim/caller.cc', 'sim/campaign.cc', 'sim/cluster.cc', 'sim/cluster_trial.cc',
    'sim/disk.cc', 'sim/fault_injector.cc', 'sim/lock_checker.cc', 'sim/lock_trial.cc',
    'sim/operator.cc', 'sim/scenario.cc', 'sim/serial.cc', 'sim/trial.cc', 'sim/worker.cc',
    dependencies: [pippin, json],
  ),
)
