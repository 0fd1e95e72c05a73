#pragma once

#include <cstdint>

#include "kv/sync/attempt.h"
#include "kv/sync/key_notes.h"

namespace pippin::kv {

/// Remembers the slots of the keys whose writes from this core were recently absorbed, for
/// `Attempt::watch`. An entry is only a hint: the slot may hold anything by the time it is used.
class HotSlots {
 public:
  /// Returns an empty hint if the key is not worth watching. Each absorption is good for `kTries`
  /// hints.
  SlotHint find(const Key& key) {
    Entry& entry = notes_.place_of(key);
    if (entry.tries == 0 || entry.tag != Notes::tag_of(key)) [[likely]]
      return {};
    --entry.tries;
    return entry.slot;
  }

  void note_absorbed(const Key& key, SlotHint slot) {
    notes_.place_of(key) = {slot, Notes::tag_of(key), kTries};
  }

 private:
  static constexpr std::uint16_t kTries = 8;

  struct Entry {
    SlotHint slot;
    std::uint16_t tag = 0;
    std::uint16_t tries = 0;
  };

  using Notes = KeyNotes<Entry>;

  Notes notes_;
};

}  // namespace pippin::kv
