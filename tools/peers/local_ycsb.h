#pragma once

#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <new>

#include <CLI/CLI.hpp>

#include <pippin/pippin.h>

#include "apps/ycsb/driver/driver.h"
#include "apps/ycsb/flags.h"
#include "apps/ycsb/report.h"
#include "apps/ycsb/workload/sizing.h"

// What the peers share that run the driver of `pippin ycsb` on a table in local memory.
namespace pippin::ycsb {

template <class T>
struct HugePageAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming): the standard's name.

  HugePageAllocator() = default;
  template <class U>
  HugePageAllocator(const HugePageAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) {
    constexpr std::size_t kHugePage = std::size_t{2} << 20;
    const std::size_t bytes = (count * sizeof(T) + kHugePage - 1) / kHugePage * kHugePage;
    void* const memory = std::aligned_alloc(kHugePage, bytes);
    if (memory == nullptr) throw std::bad_alloc{};
    ::madvise(memory, bytes, MADV_HUGEPAGE);
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, std::size_t /*count*/) { std::free(memory); }

  bool operator==(const HugePageAllocator&) const = default;
};

/// The table is searched by `std::string_view`, so one of these is built only to be stored.
class InlineKey {
 public:
  explicit InlineKey(std::string_view key) : size_{static_cast<std::uint8_t>(key.size())} {
    key.copy(text_.data(), text_.size());
  }
  operator std::string_view() const { return {text_.data(), size_}; }

 private:
  std::array<char, ShortKey::kMaxSize> text_{};
  std::uint8_t size_;
};

/// Loads and runs the workload on a `Database` that is made for so many keys.
template <class Database>
std::unique_ptr<Result> measure_locally(const Workload& workload) {
  const Records records{workload.fields};
  Database database{footprint_of(workload, records).keys};
  std::unique_ptr<Result> result;
  // Its clients never park, and a report of each stall would slow them.
  run({.cores = workload.clients, .stall_threshold = {}}, [&] {
    for (const Stage stage : {Stage::kLoad, Stage::kRun}) {
      result = Driver{workload, records, stage}.run(database, [] {});
    }
  });
  return result;
}

/// A peer's `main`. `measure` is given a workload with one client on each core, and the size of
/// its records, which is 32 or 1000.
inline int run_peer(
    CLI::App& app, int argc, char** argv, const std::string& name,
    FunctionRef<std::unique_ptr<Result>(const Workload&, std::size_t)> measure) try {
  Flags flags;
  add_flags(app, flags);
  CLI11_PARSE(app, argc, argv);
  Workload workload = read_workload(read_properties(flags), Stages::kLoadAndRun);
  workload.clients = flags.cores != 0 ? flags.cores : available_cores();
  const std::size_t size = workload.fields.largest_record();
  if (workload.fields.lengths != Fields::kConstant || (size != 32 && size != 1000) ||
      workload.zero_padding > ShortKey::kMaxDigits) {
    refuse("the table is compiled for records of 32 or 1000 bytes, and keys of up to {}",
           ShortKey::kMaxSize);
  }
  const std::unique_ptr<Result> result = measure(workload, size);
  print_report(*result, {.fabric = "local", .index = name, .sync = "none"}, Stage::kRun,
               flags.json);
  judge(*result);
  return 0;
} catch (const std::exception& error) {
  std::cerr << name << ": " << error.what() << '\n';
  return 1;
}

}  // namespace pippin::ycsb
