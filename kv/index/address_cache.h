#pragma once

#include "base/mapping.h"
#include "kv/index/index.h"

namespace pippin::kv {

/// A per-core cache of the addresses of keys' slots and records, so that a look-up can read both in
/// one round trip. It never answers a look-up by itself: the slot is always read again.
///
/// An unchanged slot word does not prove that the record was read intact and current, because the
/// record's chunk may have been freed and reused in between. So the READ of the record is ordered
/// after the read of the slot, unless the entry is from the caller's own epoch. Calls need a `Pin`.
class AddressCache {
 public:
  /// If `bytes` is too small for one entry, the cache is disabled.
  AddressCache(rdma::Connection& connection, const Heap& heap, Statistics& counters,
               std::size_t bytes);

  /// Whether the next look-up should use the cache. On a local fabric a round trip costs little
  /// more than a cache probe, so there the cache turns itself off for long periods while its hit
  /// rate is low.
  bool is_awake() {
    if (--left_in_period_ == 0) [[unlikely]]
      begin_period();
    return awake_;
  }

  /// As `Index::find`, but false means only a cache miss. The word that it finds is never frozen or
  /// an intent. Parks.
  bool find(const Key& key, Part part, const Pin& pin, Probe& probe);

  /// Caches `seen`, the key's slot as it was read under `pin`. `generation` is the reclaimer's
  /// generation from before the look-up.
  void remember(const Key& key, SlotSnapshot seen, const Pin& pin, std::uint64_t generation);

  /// Updates the key's entry with a word that this core has just put in the slot. Does nothing if
  /// the entry is for another slot.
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
    std::uint16_t changes;  ///< How often another core has recently written the key.
  };

  static std::uint16_t tag_of(const Key& key) { return static_cast<std::uint16_t>(key.hash >> 40); }
  Entry& entry_of(const Key& key) const {
    return reinterpret_cast<Entry*>(entries_.data())[key.hash >> 16 & mask_];
  }
  void begin_period();

  bool awake_ = false;
  std::uint32_t left_in_period_ = 1;
  std::uint32_t hits_in_period_ = 0;
  std::size_t mask_ = 0;
  Mapping entries_;
  rdma::Connection& connection_;
  const Heap& heap_;
  Statistics& counters_;
};

}  // namespace pippin::kv
