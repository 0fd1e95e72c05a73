library_sources += files(
  'context.cc',
  'fiber.cc',
  'overflow.cc',
  'scheduler.cc',
  'stack.cc',
  'time.cc',
  'time_source.cc',
  'timer_wheel.cc',
)
