app_sources += files(
  'benchmark.cc', 'chart.cc', 'page.cc', 'report.cc',
  'driver/driver.cc', 'driver/hot_records.cc', 'driver/inserts.cc', 'driver/progress.cc',
  'driver/recorder.cc', 'driver/request_source.cc', 'driver/result.cc', 'driver/schedule.cc',
  'driver/team.cc', 'driver/timeline.cc',
  'workload/ignored.cc', 'workload/key_names.cc', 'workload/length_histogram.cc',
  'workload/properties.cc', 'workload/record_chooser.cc', 'workload/records.cc',
  'workload/settings.cc', 'workload/sizing.cc', 'workload/workload.cc', 'workload/zipf.cc',
)
command_sources += files('command.cc')
