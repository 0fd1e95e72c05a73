library_sources += files(
  'blocking_pool.cc', 'calls.cc', 'core.cc', 'log.cc', 'machine.cc', 'metrics.cc', 'poller.cc',
  'reactor.cc', 'runtime.cc', 'signal_relay.cc', 'simulation.cc', 'urgent_signal.cc',
  'user_metrics.cc',
  'api/api.cc', 'api/embedded.cc', 'api/metrics_server.cc', 'api/signals.cc', 'api/threads.cc',
  'api/user_service.cc',
  'inspect/backtrace.cc', 'inspect/fiber_dump.cc', 'inspect/monitor.cc', 'inspect/stall.cc',
  'io/epoll.cc', 'io/file.cc',
  'staging/cache_ways.cc', 'staging/hot_set.cc', 'staging/pipeline.cc', 'staging/search.cc',
  'staging/stage.cc', 'staging/stages.cc', 'staging/tuner.cc',
)

if optional['io_uring'].found()
  library_sources += files('io/uring.cc')
  linked += optional['io_uring']
else
  library_sources += files('io/uring_absent.cc')
endif
