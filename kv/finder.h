#pragma once

#include <optional>
#include <vector>

#include "kv/index/address_cache.h"
#include "kv/txn/intent.h"

namespace pippin::kv {

/// Thrown by a look-up in a replica that meets a record which is buried, claimed or expired. Those
/// cannot be cleared away on one memory node alone.
struct Obstacle {};

/// Finds a key's committed record: through the address cache or the index, and past intents and
/// expired records, which it clears away.
class Finder {
 public:
  enum class Found { kAbsent, kPresent, kHeld };

  /// What to do about a transaction that holds the key, and has not decided yet. Its old value is
  /// no answer, since the transaction may already have taken its place in the order of events.
  enum class Manner {
    kWait,     ///< For as long as it asks, and then abort it.
    kGiveWay,  ///< Report `kHeld`.
    kAbort,
  };

  struct Victim {
    Sighting seen;
    std::uint64_t key_hash = 0;
  };

  Finder(const IndexSite& site, Index& index)
      : index_{index},
        heap_{site.heap},
        addresses_{site, index.dedicates_slots() ? 0 : site.cache_bytes / 4},
        site_{site} {}

  /// Fills `probe` as `Index::find` does. `pin` is held before and after, but may be another by
  /// then. Parks.
  [[gnu::always_inline]] Found find(const Key& key, Part part, Probe& probe,
                                    std::optional<Heap::Pin>& pin, Manner manner = Manner::kWait) {
    if (!locate(key, part, probe, *pin)) return Found::kAbsent;
    if (probe.word.is_plain()) [[likely]]
      return Found::kPresent;
    return look_closer(key, part, probe, pin, manner);
  }

  /// The same for a record of any kind, of which it clears none away.
  bool find_as_is(const Key& key, Part part, Probe& probe, const Heap::Pin& pin) {
    return locate(key, part, probe, pin);
  }

  bool is_replica() const { return site_.is_replica; }

  /// As the address cache's.
  void remember(const Key& key, Sighting seen, const Heap::Pin& pin, std::uint64_t generation) {
    addresses_.remember(key, seen, pin, generation);
  }
  void follow(const Key& key, Sighting seen, const Heap::Pin& pin) {
    addresses_.follow(key, seen, pin);
  }

  bool has_expired(Expiry expiry) const { return heap_.root().clock().has_passed(expiry); }

  /// Empties a slot that is not frozen, and retires its record, unless the slot has changed. Call
  /// under the `Pin` under which it was seen, and then `tidy`. Parks.
  bool remove(const Key& key, Sighting seen);

  /// The same for many slots in one batch, of which it skips the frozen. Leaves in `victims` those
  /// that it has emptied.
  void remove_all(std::vector<Victim>& victims);

  /// What the slot of an intent takes for an outcome.
  SlotWord resolved(SlotWord intent, SlotWord outcome) const {
    return outcome.chunk() ? outcome.with_fingerprint(intent.fingerprint())
                           : index_.emptied(intent);
  }

  /// As `Index::tidy`, but a failure is left for the next operation to meet.
  void tidy(const Key& key) noexcept;

 private:
  [[gnu::always_inline]] bool locate(const Key& key, Part part, Probe& probe,
                                     const Heap::Pin& pin) {
    if (!addresses_.is_awake()) return index_.find(key, part, probe);
    return locate_by_cache(key, part, probe, pin);
  }

  bool locate_by_cache(const Key& key, Part part, Probe& probe, const Heap::Pin& pin);
  Found look_closer(const Key& key, Part part, Probe& probe, std::optional<Heap::Pin>& pin,
                    Manner manner);

  /// Returns whether it has emptied the slot.
  bool resolve(Sighting seen, const Intent& intent, std::uint64_t status);

  Index& index_;
  Heap& heap_;
  AddressCache addresses_;
  IndexSite site_;
};

}  // namespace pippin::kv
