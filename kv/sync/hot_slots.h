#pragma once

#include <cstdint>

#include "kv/sync/attempt.h"
#include "kv/sync/key_notes.h"

namespace pippin::kv {

/// Where the keys were whose writes one core has lately seen absorbed. It is only a hint: a slot
/// may hold anything by now.
class HotSlots {
 public:
  /// None if the key is not worth watching.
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
