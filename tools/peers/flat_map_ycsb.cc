// The driver of `pippin ycsb` on Boost's table: one plain loop on each pinned thread, and updates
// in place.

#include "tools/peers/flat_map.h"

namespace pippin::ycsb {
namespace {

template <std::size_t kValueSize>
class FlatMapDatabase {
 public:
  explicit FlatMapDatabase(std::size_t keys) { table_.reserve(keys); }

  bool read(std::string_view key, std::string& value) const {
    if (value.size() != kValueSize) value.resize(kValueSize);
    return 0 != table_.cvisit(key, [&](const auto& entry) {
      std::memcpy(value.data(), entry.second.data(), kValueSize);
    });
  }

  void insert(std::string_view key, std::string_view bytes) {
    Value value;
    std::memcpy(value.data(), bytes.data(), kValueSize);
    table_.insert_or_assign(InlineKey{key}, value);
  }

  bool update(std::string_view key, std::string_view bytes) {
    return 0 != table_.visit(key, [&](auto& entry) {
      std::memcpy(entry.second.data(), bytes.data(), kValueSize);
    });
  }

  Outcome update_field(std::string_view key, const FieldUpdate& update) {
    const std::size_t length = update.bytes.size();
    const bool found = 0 != table_.visit(key, [&](auto& entry) {
      update.bytes.copy(&entry.second[update.field * length], length);
    });
    return found ? Outcome::kOk : Outcome::kMiss;
  }

 private:
  using Value = std::array<char, kValueSize>;

  FlatMap<InlineKey, kValueSize> table_;
};

std::unique_ptr<Result> measure(const Workload& workload, std::size_t size) {
  if (workload.needs_order) refuse("a hash table cannot scan");
  return size == 32 ? measure_locally<FlatMapDatabase<32>>(workload)
                    : measure_locally<FlatMapDatabase<1000>>(workload);
}

}  // namespace
}  // namespace pippin::ycsb

int main(int argc, char** argv) {
  CLI::App app{"Runs a YCSB workload on Boost's table, with one client on each core"};
  return pippin::ycsb::run_peer(app, argc, argv, "concurrent_flat_map", [](const auto&... given) {
    return pippin::ycsb::measure(given...);
  });
}
