#pragma once

#include <algorithm>

#include "base/mapping.h"
#include "kv/index/index.h"

namespace pippin::kv {

/// A per-core cache of the addresses of keys' slots and records. With it, a look-up reads both in
/// one round trip, and an overwrite needs no look-up. It never answers by itself: the slot is
/// always read again, or checked by the CAS.
///
/// The two READs take effect in any order, and the record's chunk may have been reused since it was
/// cached. They count only if the slot has the cached word and the record has the cached version.
/// The chunk's next use has another parity, so it fails the first check. Any later use begins after
/// a grace period in which the record was already overwritten, so it fails the second.
/// `tests/models/caches.pml` checks that. Calls need a `Pin`.
class AddressCache {
 public:
  /// If `bytes` is too small for one entry, the cache is disabled. `binds_slots` says whether the
  /// index keeps `SlotWord::is_reused`.
  AddressCache(rdma::Connection& connection, const Heap& heap, Statistics& counters,
               std::size_t bytes, bool binds_slots);

  /// Whether the next look-up should use the cache. On a local fabric a round trip costs little
  /// more than a cache probe, so there the cache turns itself off for long periods while its hit
  /// rate is low.
  bool is_awake() {
    if (--left_in_period_ == 0) [[unlikely]]
      begin_period();
    return awake_;
  }

  /// Lets other fibers run while the key's entry is loaded, if the CPU's caches cannot hold the
  /// table. It needs no `Pin`.
  [[gnu::always_inline]] void warm(const Key& key) {
    constexpr std::size_t kMostInCpuCache = 64 * 1024;
    if (awake_ && mask_ >= kMostInCpuCache)
      connection_.scheduler().overlap(reinterpret_cast<const std::byte*>(&entry_of(key)),
                                      sizeof(Entry));
  }

  /// As `Index::find`, but false means only a cache miss. The word that it finds is never frozen or
  /// an intent. Parks.
  /// With `Part::kKey` and a plain word, it may fetch no record.
  bool find(const Key& key, Part part, Probe& probe);

  /// In the hash index: a slot and a plain word against which the key can be overwritten without a
  /// look-up, or none. The slot has only ever held this key, so if the word is there, it is the
  /// key's. Keys that other cores have written lately get none, since the CAS would probably lose.
  SlotSnapshot guess(const Key& key) { return awake_ ? guess_if_known(key) : SlotSnapshot{}; }

  /// Call after a CAS against the result of `guess` has lost.
  void note_wrong_guess(const Key& key) {
    entry_of(key).changes = kMostChanges;
    note_outcome(/*was_current=*/false);
  }

  /// Caches `seen`, the key's slot, whose record has this version. `generation` is the reclaimer's
  /// generation from before the look-up.
  void remember(const Key& key, SlotSnapshot seen, std::uint64_t version,
                std::uint64_t generation) {
    if (awake_) store(key, seen, version, generation);
  }

 private:
  static constexpr std::uint32_t kMostChanges = 4;
  static constexpr unsigned kGenerationBits = 17;
  static constexpr int kStalenessBound = 16;

  struct Entry {
    std::uint64_t slot : 44;
    std::uint64_t changes : 3;  ///< How often another core has recently written the key.
    std::uint64_t generation : kGenerationBits;
    SlotWord word;
    std::uint64_t version;
    /// A second hash of the key. It is all that tells `guess` that the entry is this key's, so it
    /// has 64 bits and a seed that is secret and random.
    std::uint64_t check;
  };

  Entry& entry_of(const Key& key) const {
    return reinterpret_cast<Entry*>(entries_.data())[key.hash >> 16 & mask_];
  }
  std::uint64_t check_of(const Key& key) const { return hash_of(key.text, seed_); }
  /// Whether the entry is the key's, and of the current generation.
  bool is_valid(const Entry& entry, const Key& key);
  SlotSnapshot guess_if_known(const Key& key);
  void store(const Key& key, SlotSnapshot seen, std::uint64_t version, std::uint64_t generation);
  void follow_generation();
  void note_outcome(bool was_current) {
    staleness_ = std::clamp(staleness_ + (was_current ? -1 : 2), 0, kStalenessBound);
  }
  void begin_period();

  bool awake_ = false;
  std::uint32_t left_in_period_ = 1;
  std::uint32_t hits_in_period_ = 0;
  std::size_t mask_ = 0;
  bool binds_slots_;
  // While most entries turn out stale, as under skewed writes from many cores, new ones start as if
  // their keys had changed.
  int staleness_ = 0;
  std::uint64_t seed_;
  std::uint64_t generation_ = 0;
  Mapping entries_;
  rdma::Connection& connection_;
  const Heap& heap_;
  Statistics& counters_;
};

}  // namespace pippin::kv
