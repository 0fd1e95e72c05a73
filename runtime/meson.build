library_sources += files(
  'api.cc',
  'calls.cc',
  'core.cc',
  'host_port.cc',
  'log.cc',
  'machine.cc',
  'metrics.cc',
  'metrics_server.cc',
  'poller.cc',
  'runtime.cc',
  'threads.cc',
)
