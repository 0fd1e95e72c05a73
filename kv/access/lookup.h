#pragma once

#include <optional>

#include "kv/format/intent.h"
#include "kv/index/context.h"
#include "kv/index/home_buckets.h"

namespace pippin::kv {

enum class Found {
  kAbsent,
  kPresent,
  kLocked,  ///< A transaction holds the key, and the caller has chosen not to wait.

  /// Only in a cluster: the slot has a tombstone, a lock record or an expired record. Those cannot
  /// be cleared away on one copy alone.
  kNeedsAllCopies,
};

/// What to do about a transaction that holds the key and has not decided yet. The key's old value
/// is no answer, because the transaction may already have its place in the serial order.
enum class OnConflict {
  kWait,  ///< Wait for as long as the transaction asks, and then abort it.
  /// For a reader: as `kWait`, but only for the first holder. What a second holder has found was
  /// the key's state during the call, and so is the answer. The probe then has no slot.
  kWaitOnce,
  kGiveUp,  ///< Report `Found::kLocked`.
  kAbort,
};

bool locate_by_cache(Context& context, const Key& key, Part part, Probe& probe);
Found resolve_and_find(Context& context, const Key& key, Part part, Probe& probe,
                       std::optional<Pin>& pin, OnConflict on_conflict);

/// Finds the key's slot through the address cache or the index, and fills `probe` as `Index::find`
/// does. The record may be of any kind. Parks.
[[gnu::always_inline]] inline bool locate(Context& context, const Key& key, Part part, Probe& probe,
                                          const Pin& /*pin*/) {
  if (context.mapped_homes != nullptr) {
    return context.mapped_homes->find<true>(key, part, probe) ||
           context.index->find_after_miss(key, part, probe);
  }
  if (!context.addresses.is_awake()) return context.index->find(key, part, probe);
  return locate_by_cache(context, key, part, probe);
}

/// Finds the key's committed record. On the way it resolves intents and removes an expired record.
/// `pin` is held before and after the call, but may be a newer pin by then. Parks.
[[gnu::always_inline]] inline Found find_committed(Context& context, const Key& key, Part part,
                                                   Probe& probe, std::optional<Pin>& pin,
                                                   OnConflict on_conflict = OnConflict::kWait) {
  if (!locate(context, key, part, probe, *pin)) return Found::kAbsent;
  if (probe.word.is_plain()) [[likely]]
    return Found::kPresent;
  return resolve_and_find(context, key, part, probe, pin, on_conflict);
}

/// As `find_committed`, but reports `Found::kLocked` instead of resolving or removing anything.
[[gnu::always_inline]] inline Found find_without_waiting(Context& context, const Key& key,
                                                         Part part, Probe& probe, const Pin& pin) {
  if (!locate(context, key, part, probe, pin)) return Found::kAbsent;
  const bool is_live =
      probe.word.is_plain() ||
      (probe.word.expires() && !context.clock().has_passed(probe.record.view().expiry()));
  return is_live ? Found::kPresent : Found::kLocked;
}

/// The word that replaces an intent, given what `Intent::outcome` says.
inline SlotWord resolved_word(const Context& context, SlotWord intent, SlotWord outcome) {
  return outcome.chunk() ? outcome.in_place_of(intent) : context.index->emptied(intent);
}

}  // namespace pippin::kv
