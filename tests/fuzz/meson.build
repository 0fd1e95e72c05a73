# tools/soak builds these with clang, and runs each for a while.
fuzzers = []
foreach name : [
  'address', 'archive', 'cluster', 'control', 'history', 'log', 'message', 'packet', 'serve',
  'size', 'workload',
]
  fuzzers += executable(
    name + '_fuzzer', name + '_fuzzer.cc',
    dependencies: name == 'archive' ? commands : apps,
    cpp_args: '-fsanitize=fuzzer',
    link_args: '-fsanitize=fuzzer',
  )
endforeach
alias_target('fuzzers', fuzzers)
