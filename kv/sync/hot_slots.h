#pragma once

#include <array>
#include <cstdint>

#include "kv/sync/attempt.h"

namespace pippin::kv {

/// Where the keys were whose writes one core has lately seen absorbed. It is only a hint: a slot
/// may hold anything by now.
class HotSlots {
 public:
  /// None if the key is not worth watching.
  SlotHint find(const Key& key) {
    Entry& entry = entry_of(key);
    if (entry.tries == 0 || entry.tag != tag_of(key)) [[likely]]
      return {};
    --entry.tries;
    return entry.slot;
  }

  void note_absorbed(const Key& key, SlotHint slot) { entry_of(key) = {slot, tag_of(key), kTries}; }

 private:
  static constexpr std::uint16_t kTries = 8;

  struct Entry {
    SlotHint slot;
    std::uint16_t tag = 0;
    std::uint16_t tries = 0;
  };

  static std::uint16_t tag_of(const Key& key) { return static_cast<std::uint16_t>(key.hash >> 32); }
  Entry& entry_of(const Key& key) { return entries_[(key.hash >> 16) % entries_.size()]; }

  std::array<Entry, 256> entries_{};
};

}  // namespace pippin::kv
