executable('cuckoo_ycsb', 'cuckoo_ycsb.cc', dependencies: apps)
executable(
  'fibers', 'fibers.cc',
  dependencies: [pippin, dependency('boost', modules: ['fiber', 'context'], static: true)],
)
