#pragma once

#include "fs/log.h"
#include "fs/storage/disk.h"

namespace pippin::fs {

/// The blocks that come with a record.
class Payload {
 public:
  struct Placement {
    std::uint32_t block = 0;
    std::uint16_t size = 0;
  };

  /// As it travels: their bytes, one after another.
  struct Wire {
    std::vector<Placement> placements{};
    bool is_packed = false;  ///< By LZ4.
    std::string_view bytes{};
  };

  Payload() = default;
  explicit Payload(const Wire& wire);

  /// Of a chunk, without the blocks that its own later entries overwrite, cut off or delete.
  static Payload coalesce(std::span<const LoggedEntry> entries);

  void add(std::uint32_t block, std::string_view bytes);

  /// Compresses it for the wire, and returns whether that has paid.
  bool pack();

  /// Throws `Errc::kCorrupt`.
  void unpack();

  /// It points into this.
  Wire wire() const { return {placements_, !packed_.empty(), packed_.empty() ? plain_ : packed_}; }

  /// Call once it is unpacked. Parks.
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
