# tools/test --full builds these with clang, and runs each for a while.
foreach name : ['address', 'control', 'history', 'message', 'packet', 'serve', 'size', 'workload']
  executable(
    name + '_fuzzer', name + '_fuzzer.cc',
    dependencies: apps,
    cpp_args: '-fsanitize=fuzzer',
    link_args: '-fsanitize=fuzzer',
  )
endforeach
