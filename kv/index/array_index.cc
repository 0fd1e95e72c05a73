#include "kv/index/array_index.h"

namespace pippin::kv {
namespace {

class ArrayIndex final : public Index {
 public:
  ArrayIndex(rdma::Connection& connection, rdma::Extent slots)
      : connection_{connection}, slots_{slots} {}

  bool find(const Key& key, Part part, Probe& probe) override {
    probe.slot = slot_of(key);
    probe.word = SlotWord{probe.slot ? rdma::read_word(connection_, probe.slot) : 0};
    if (!probe.word.is_committed()) return false;
    if (part == Part::kKey || probe.record.fetch(probe.word.chunk(), key, part)) return true;
    fail(Errc::kCorrupt, "the slot of key {} points to another's record; put or erase the key",
         quote(key.text));
  }

  bool link(const Key& key, Draft& draft, Probe& probe, unsigned /*failures*/) override {
    if (!probe.slot) {
      fail(Errc::kFull,
           "the index is full: it has the keys below {}, and so not {}; create the store with a "
           "larger Options::keys (in pippin ycsb, recordcount)",
           capacity(), key.text);
    }
    return commit_draft(connection_, probe.slot, {}, draft) == SlotWord{};
  }

  std::uint64_t capacity() const override { return slots_.size / sizeof(SlotWord); }
  bool dedicates_slots() const override { return true; }

 private:
  /// None if the key is past the end.
  rdma::RemoteAddress slot_of(const Key& key) const {
    const std::optional<std::uint64_t> number = parse_integer<std::uint64_t>(key.text);
    if (!number || (key.text.starts_with('0') && key.text.size() > 1)) {
      fail(Errc::kInvalidArgument,
           "the array index cannot hold the key {}; write a whole number without leading zeros, or "
           "use the hash index",
           quote(key.text));
    }
    return *number < capacity() ? slots_.start + *number * sizeof(SlotWord) : rdma::RemoteAddress{};
  }

  rdma::Connection& connection_;
  rdma::Extent slots_;
};

}  // namespace

std::unique_ptr<Index> open_array_index(rdma::Connection& connection, Heap& /*heap*/,
                                        std::uint64_t keys) {
  if (keys == 0) {
    keys = std::min(kDefaultKeys, connection.membership().region_size / 4 / sizeof(SlotWord));
  }
  check_key_count(keys);
  return std::make_unique<ArrayIndex>(
      connection, open_area(connection, "kv/array-index", keys * sizeof(SlotWord)));
}

}  // namespace pippin::kv
