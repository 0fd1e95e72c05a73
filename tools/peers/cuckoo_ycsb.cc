// The driver of `pippin ycsb` on libcuckoo, a concurrent hash table in local memory, set up for
// speed: one plain loop on each pinned thread, keys and values inline, the table sized beforehand
// and on huge pages, an inlined hash, and updates in place.

#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <memory>
#include <new>

#include <CLI/CLI.hpp>
#include <libcuckoo/cuckoohash_map.hh>

#include <pippin/pippin.h>

#include "apps/ycsb/driver.h"
#include "apps/ycsb/flags.h"
#include "apps/ycsb/report.h"
#include "apps/ycsb/sizing.h"

namespace pippin::ycsb {
namespace {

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

struct KeyHash {
  std::size_t operator()(std::string_view key) const { return XXH3_64bits(key.data(), key.size()); }
};

struct KeyEqual {
  bool operator()(std::string_view a, std::string_view b) const {
    constexpr std::size_t kHalf = 16;  // Two overlapping halves of fixed size compare inline.
    if (a.size() != b.size() || a.size() < kHalf) return a == b;
    const std::size_t last = a.size() - kHalf;
    return std::memcmp(a.data(), b.data(), kHalf) == 0 &&
           std::memcmp(&a[last], &b[last], kHalf) == 0;
  }
};

template <std::size_t kValueSize>
class CuckooDatabase {
 public:
  explicit CuckooDatabase(std::size_t keys) : table_{keys} {}

  bool read(std::string_view key, std::string& value) const {
    if (value.size() != kValueSize) value.resize(kValueSize);
    return table_.find_fn(
        key, [&](const Value& stored) { std::memcpy(value.data(), stored.data(), kValueSize); });
  }

  void insert(std::string_view key, std::string_view bytes) {
    Value value;
    std::memcpy(value.data(), bytes.data(), kValueSize);
    table_.insert_or_assign(InlineKey{key}, value);
  }

  bool update(std::string_view key, std::string_view bytes) {
    return table_.update_fn(
        key, [&](Value& stored) { std::memcpy(stored.data(), bytes.data(), kValueSize); });
  }

  Outcome update_field(std::string_view key, const FieldUpdate& update) {
    const std::size_t length = update.bytes.size();
    const bool found = table_.update_fn(
        key, [&](Value& stored) { update.bytes.copy(&stored[update.field * length], length); });
    return found ? Outcome::kOk : Outcome::kMiss;
  }

 private:
  using Value = std::array<char, kValueSize>;

  libcuckoo::cuckoohash_map<InlineKey, Value, KeyHash, KeyEqual,
                            HugePageAllocator<std::pair<const InlineKey, Value>>>
      table_;
};

template <std::size_t kValueSize>
std::unique_ptr<Result> measure(const Workload& workload) {
  const Records records{workload.fields};
  CuckooDatabase<kValueSize> database{footprint_of(workload, records).keys};
  std::unique_ptr<Result> result;
  run({.cores = workload.clients}, [&] {
    for (const Stage stage : {Stage::kLoad, Stage::kRun}) {
      result = Driver{workload, records, stage}.run(database, [] {});
    }
  });
  return result;
}

void execute(const Flags& flags) {
  Workload workload = read_workload(read_properties(flags), Stages::kLoadAndRun);
  workload.clients = flags.cores != 0 ? flags.cores : available_cores();

  const std::size_t size = workload.fields.largest_record();
  if (workload.fields.lengths != Fields::kConstant || (size != 32 && size != 1000) ||
      workload.zero_padding > ShortKey::kMaxDigits) {
    refuse("the table is compiled for records of 32 or 1000 bytes, and keys of up to {}",
           ShortKey::kMaxSize);
  }
  const std::unique_ptr<Result> result =
      size == 32 ? measure<32>(workload) : measure<1000>(workload);
  deliver_report(*result, {.fabric = "local", .index = "libcuckoo", .sync = "locks"}, Stage::kRun,
                 flags.json);
}

}  // namespace
}  // namespace pippin::ycsb

int main(int argc, char** argv) try {
  CLI::App app{"Runs a YCSB workload on libcuckoo, with one client on each core"};
  pippin::ycsb::Flags flags;
  pippin::ycsb::add_flags(app, flags);
  CLI11_PARSE(app, argc, argv);
  pippin::ycsb::execute(flags);
} catch (const std::exception& error) {
  std::cerr << "cuckoo_ycsb: " << error.what() << '\n';
  return 1;
}
