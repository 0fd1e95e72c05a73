app_sources += files(
  'benchmark.cc', 'chart.cc', 'driver.cc', 'hot_records.cc', 'ignored.cc', 'inserts.cc',
  'key_names.cc', 'length_histogram.cc', 'page.cc', 'progress.cc', 'properties.cc',
  'record_chooser.cc', 'recorder.cc', 'records.cc', 'report.cc', 'request_source.cc', 'result.cc',
  'schedule.cc', 'settings.cc', 'sizing.cc', 'team.cc', 'timeline.cc', 'workload.cc', 'zipf.cc',
)
command_sources += files('command.cc')
