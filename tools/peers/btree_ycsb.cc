// The driver of `pippin ycsb` on absl::btree_map, set up for speed: one plain loop on one pinned
// thread, no lock, keys inline, and nodes packed on huge pages. Values lie inline, or with --apart
// behind a pointer, which gives the nodes more children.

#include <absl/container/btree_map.h>

#include "tools/peers/local_ycsb.h"

namespace pippin::ycsb {
namespace {

/// Never frees.
void* take_from_arena(std::size_t bytes) {
  constexpr std::size_t kArenaSize = std::size_t{64} << 20;
  static std::span<std::byte> rest;
  bytes = (bytes + 15) / 16 * 16;
  if (rest.size() < bytes) rest = {HugePageAllocator<std::byte>{}.allocate(kArenaSize), kArenaSize};
  return std::exchange(rest, rest.subspan(bytes)).data();
}

template <class T>
struct ArenaAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming): the standard's name.

  ArenaAllocator() = default;
  template <class U>
  ArenaAllocator(const ArenaAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(take_from_arena(count * sizeof(T))); }
  void deallocate(T* /*memory*/, std::size_t /*count*/) {}
  bool operator==(const ArenaAllocator&) const = default;
};

/// Three-way, which spares the tree a second comparison.
struct KeyOrder {
  using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name.

  absl::weak_ordering operator()(std::string_view a, std::string_view b) const {
    return absl::compare_internal::compare_result_as_ordering(a.compare(b));
  }
};

template <std::size_t kSize>
struct InlineValue {
  char* data() { return bytes.data(); }
  std::array<char, kSize> bytes;
};

template <std::size_t kSize>
struct ValueApart {
  char* data() const { return bytes; }
  char* bytes = static_cast<char*>(take_from_arena(kSize));
};

template <std::size_t kSize, template <std::size_t> class Value>
class BtreeDatabase {
 public:
  explicit BtreeDatabase(std::size_t /*keys*/) {}

  bool read(std::string_view key, std::string& value) {
    if (value.size() != kSize) value.resize(kSize);
    return with_value(key, [&](const char* stored) { std::memcpy(value.data(), stored, kSize); });
  }

  void insert(std::string_view key, std::string_view bytes) {
    std::memcpy(tree_[InlineKey{key}].data(), bytes.data(), kSize);
  }

  bool update(std::string_view key, std::string_view bytes) {
    return with_value(key, [&](char* stored) { std::memcpy(stored, bytes.data(), kSize); });
  }

  Outcome update_field(std::string_view key, const FieldUpdate& update) {
    const std::size_t length = update.bytes.size();
    const auto change = [&](char* stored) {
      update.bytes.copy(&stored[update.field * length], length);
    };
    return with_value(key, change) ? Outcome::kOk : Outcome::kMiss;
  }

  template <class Visit>
  void scan(std::string_view from, std::size_t count, Visit visit) {
    for (auto each = tree_.lower_bound(from); count-- != 0 && each != tree_.end(); ++each) {
      visit(each->first, std::string_view{each->second.data(), kSize});
    }
  }

 private:
  template <class Use>
  bool with_value(std::string_view key, Use use) {
    const auto found = tree_.find(key);
    if (found != tree_.end()) use(found->second.data());
    return found != tree_.end();
  }

  absl::btree_map<InlineKey, Value<kSize>, KeyOrder,
                  ArenaAllocator<std::pair<const InlineKey, Value<kSize>>>>
      tree_;
};

}  // namespace
}  // namespace pippin::ycsb

int main(int argc, char** argv) {
  using namespace pippin::ycsb;  // NOLINT(google-build-using-namespace)
  CLI::App app{"Runs a YCSB workload on absl::btree_map, with one client"};
  bool apart = false;
  app.add_flag("--apart", apart, "Keep the values outside the nodes");
  return run_peer(app, argc, argv, "absl::btree_map",
                  [&](const Workload& workload, std::size_t size) {
                    if (workload.clients != 1)
                      pippin::refuse("the tree has no lock; give --cores 1");
                    if (size != 32)
                      return measure_locally<BtreeDatabase<1000, ValueApart>>(workload);
                    return apart ? measure_locally<BtreeDatabase<32, ValueApart>>(workload)
                                 : measure_locally<BtreeDatabase<32, InlineValue>>(workload);
                  });
}
