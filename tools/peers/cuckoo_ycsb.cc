// The driver of `pippin ycsb` on libcuckoo, a concurrent hash table in local memory, set up for
// speed: one plain loop on each pinned thread, keys and values inline, the table sized beforehand
// and on huge pages, an inlined hash, and updates in place.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

#include <libcuckoo/cuckoohash_map.hh>

#include "tools/peers/local_ycsb.h"

namespace pippin::ycsb {
namespace {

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

std::unique_ptr<Result> measure(const Workload& workload, std::size_t size) {
  if (workload.needs_order) refuse("a hash table cannot scan");
  return size == 32 ? measure_locally<CuckooDatabase<32>>(workload)
                    : measure_locally<CuckooDatabase<1000>>(workload);
}

}  // namespace
}  // namespace pippin::ycsb

int main(int argc, char** argv) {
  CLI::App app{"Runs a YCSB workload on libcuckoo, with one client on each core"};
  return pippin::ycsb::run_peer(app, argc, argv, "libcuckoo", [](const auto&... given) {
    return pippin::ycsb::measure(given...);
  });
}
