#pragma once

#include "base/mapping.h"
#include "kv/index/index.h"

namespace pippin::kv {

/// One core's memory of where some keys' slots and records are, so that both can be read in one
/// round trip. It answers nothing by itself: the slot is always read again.
///
/// An equal word does not prove that the record was read whole and current, since its address may
/// have been freed and used again in between. So the record is read after the slot, unless the
/// entry is of this very epoch. Calls need a `Pin`.
class AddressCache {
 public:
  /// With too few bytes for an entry, it knows nothing.
  AddressCache(rdma::Connection& connection, const Heap& heap, Statistics& counters,
               std::size_t bytes);

  /// Whether to use it for the next look-up. Where a round trip costs little more than a look at
  /// the cache, it rests for most of the time that it finds few keys.
  bool is_awake() {
    if (--left_in_spell_ == 0) [[unlikely]]
      begin_spell();
    return awake_;
  }

  /// As `Index::find`, but false means only that it does not know. The word is never frozen or an
  /// intent. Parks.
  bool find(const Key& key, Part part, const Pin& pin, Probe& probe);

  /// `seen` was the key's under `pin`, and `generation` the heap's before the look-up.
  void remember(const Key& key, SlotSnapshot seen, const Pin& pin, std::uint64_t generation);

  /// The same for a word that this core has just put in the slot, if that is the one it knows.
  void follow(const Key& key, SlotSnapshot seen, const Pin& pin) {
    if (!awake_) return;
    Entry& entry = entry_of(key);
    if (entry.slot != seen.slot) return;
    entry.word = seen.word;
    entry.epoch = pin.epoch();
  }

 private:
  struct Entry {
    rdma::RemoteAddress slot;
    SlotWord word;
    Epochs::Epoch epoch;
    std::uint32_t generation;
    std::uint16_t tag;
    std::uint16_t changes;  ///< How often lately another core had written the key.
  };

  static std::uint16_t tag_of(const Key& key) { return static_cast<std::uint16_t>(key.hash >> 40); }
  Entry& entry_of(const Key& key) const {
    return reinterpret_cast<Entry*>(entries_.data())[key.hash >> 16 & mask_];
  }
  void begin_spell();

  bool awake_ = false;
  std::uint32_t left_in_spell_ = 1;
  std::uint32_t hits_in_spell_ = 0;
  std::size_t mask_ = 0;
  Mapping entries_;
  rdma::Connection& connection_;
  const Heap& heap_;
  Statistics& counters_;
};

}  // namespace pippin::kv
