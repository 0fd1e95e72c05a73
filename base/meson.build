library_sources += files(
  'error.cc',
  'fail.cc',
  'histogram.cc',
  'mapping.cc',
  'random.cc',
  'size.cc',
  'text.cc',
)
