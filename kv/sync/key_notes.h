#pragma once

#include <array>
#include <cstdint>

#include "kv/format/key.h"

namespace pippin::kv {

/// A fixed-size, direct-mapped table of per-key notes for one core. Several keys map to the same
/// entry, and a note's `tag` nearly always tells which key the note belongs to.
template <class Note>
class KeyNotes {
 public:
  static std::uint16_t tag_of(const Key& key) { return static_cast<std::uint16_t>(key.hash >> 32); }

  /// The entry that the key maps to. It may hold another key's note.
  Note& place_of(const Key& key) { return notes_[(key.hash >> 16) % notes_.size()]; }

 private:
  std::array<Note, 256> notes_{};
};

}  // namespace pippin::kv
