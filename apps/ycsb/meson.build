ycsb_dependencies = [pippin, fmt, json]
libycsb = static_library(
  'ycsb',
  files(
    'benchmark.cc', 'driver.cc', 'hot_records.cc', 'ignored.cc', 'inserts.cc', 'key_names.cc',
    'length_histogram.cc', 'progress.cc', 'properties.cc', 'record_chooser.cc', 'records.cc',
    'report.cc', 'request_source.cc', 'result.cc', 'schedule.cc', 'settings.cc', 'sizing.cc',
    'team.cc', 'text.cc', 'text_file.cc', 'workload.cc', 'zipf.cc',
  ),
  dependencies: ycsb_dependencies,
)
ycsb = declare_dependency(link_with: libycsb, dependencies: ycsb_dependencies + [cli11])

command_sources += files('command.cc')
command_dependencies += ycsb
