#pragma once

#include "fs/log.h"
#include "fs/storage/disk.h"

namespace pippin::fs {

/// The data blocks that accompany a `Record`.
class Payload {
 public:
  struct Placement {
    std::uint32_t block = 0;
    std::uint16_t size = 0;
  };

  /// The form that is sent to other agents. `bytes` has the blocks' contents, concatenated.
  struct Wire {
    std::vector<Placement> placements{};
    bool is_packed = false;  ///< Whether `bytes` is compressed with LZ4.
    std::string_view bytes{};
  };

  Payload() = default;
  explicit Payload(const Wire& wire);

  /// Collects the blocks of a log chunk, leaving out the blocks that later entries of the same
  /// chunk overwrite, truncate or delete.
  static Payload coalesce(std::span<const LoggedEntry> entries);

  void add(std::uint32_t block, std::string_view bytes);

  /// Compresses the payload for the wire. Returns false, and leaves it uncompressed, if that saves
  /// too little.
  bool pack();

  /// Throws `Errc::kCorrupt`.
  void unpack();

  /// The result points into this payload.
  Wire wire() const { return {placements_, !packed_.empty(), packed_.empty() ? plain_ : packed_}; }

  /// The payload must be unpacked. Parks.
  void write_to(Disk& disk) const;

  std::size_t size() const { return size_; }
  bool is_unpacked() const { return plain_.size() == size_; }

 private:
  std::vector<Placement> placements_;
  std::size_t size_ = 0;
  std::string plain_;
  std::string packed_;
};

}  // namespace pippin::fs
