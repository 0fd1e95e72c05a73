library_sources += files(
  'api.cc',
  'blocking_pool.cc',
  'calls.cc',
  'core.cc',
  'embedded.cc',
  'host_port.cc',
  'inspect/backtrace.cc',
  'inspect/census.cc',
  'inspect/monitor.cc',
  'inspect/stall.cc',
  'io/epoll.cc',
  'io/file.cc',
  'io/reactor.cc',
  'log.cc',
  'machine.cc',
  'metrics.cc',
  'metrics_server.cc',
  'pipeline.cc',
  'poller.cc',
  'runtime.cc',
  'signal_relay.cc',
  'signals.cc',
  'simulation.cc',
  'staging/cache_ways.cc',
  'staging/hot_set.cc',
  'staging/search.cc',
  'staging/stage.cc',
  'staging/stages.cc',
  'staging/tuner.cc',
  'threads.cc',
  'urgent_signal.cc',
  'user_metrics.cc',
  'user_service.cc',
)

if optional['io_uring'].found()
  library_sources += files('io/uring.cc')
  linked += optional['io_uring']
else
  library_sources += files('io/uring_absent.cc')
endif
