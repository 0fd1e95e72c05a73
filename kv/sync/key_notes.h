#pragma once

#include <array>
#include <cstdint>

#include "kv/format/key.h"

namespace pippin::kv {

/// A fixed number of notes that one core keeps about keys. Keys share places, and a note's `tag`
/// tells, nearly always, whose it is.
template <class Note>
class KeyNotes {
 public:
  static std::uint16_t tag_of(const Key& key) { return static_cast<std::uint16_t>(key.hash >> 32); }

  /// It may hold another key's note.
  Note& place_of(const Key& key) { return notes_[(key.hash >> 16) % notes_.size()]; }

 private:
  std::array<Note, 256> notes_{};
};

}  // namespace pippin::kv
