# The code under test needs the fuzzer's instrumentation too:
#
#   CXX=clang++-16 meson setup build/fuzz -Dfuzzers=true -Db_sanitize=address,undefined \
#     -Db_lundef=false -Dcpp_args=-fsanitize=fuzzer-no-link
#   ninja -C build/fuzz tests/fuzz/workload_fuzzer tests/fuzz/size_fuzzer
#   build/fuzz/tests/fuzz/workload_fuzzer -max_total_time=60 "$(mktemp -d)" workloads

foreach name, under_test : {'workload_fuzzer': ycsb, 'size_fuzzer': pippin}
  executable(
    name, name + '.cc',
    dependencies: under_test,
    cpp_args: '-fsanitize=fuzzer',
    link_args: '-fsanitize=fuzzer',
  )
endforeach
