#pragma once

#include "base/bytes.h"
#include "base/hash.h"
#include "kv/format/chunk.h"
#include "kv/format/key.h"

namespace pippin::kv {

/// An entry of the table of `CommitStamps`. It says which record a transaction has replaced by
/// which, and under what stamp. Entries are overwritten without a lock, so a copy may be torn.
class StampEntry {
 public:
  StampEntry() = default;
  StampEntry(const Key& key, std::uint64_t version, std::uint64_t previous_version,
             Chunk previous_chunk, std::uint64_t stamp)
      : id_{id_of(key, version)},
        previous_version_{previous_version},
        previous_chunk_{previous_chunk},
        stamp_{stamp},
        check_{checksum()} {}

  /// A hash of the key and the new version, which also selects the entry's place in the table.
  static std::uint64_t id_of(const Key& key, std::uint64_t version) {
    return hash_of(as_text(bytes_of(version)), key.hash);
  }

  std::uint64_t id() const { return id_; }
  std::uint64_t previous_version() const { return previous_version_; }
  Chunk previous_chunk() const { return previous_chunk_; }
  std::uint64_t stamp() const { return stamp_; }

  /// Whether the entry is whole, and is about this version of the key.
  bool describes(const Key& key, std::uint64_t version) const {
    return id_ == id_of(key, version) && check_ == checksum();
  }

 private:
  std::uint64_t checksum() const {
    return hash_of(
        as_text(bytes_of(std::array{id_, previous_version_, previous_chunk_.bits(), stamp_})));
  }

  std::uint64_t id_ = 0;
  std::uint64_t previous_version_ = 0;
  Chunk previous_chunk_;
  std::uint64_t stamp_ = 0;
  std::uint64_t check_ = 0;
};

}  // namespace pippin::kv
