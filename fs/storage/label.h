#pragma once

#include "fs/inode.h"
#include "fs/storage/disk.h"

namespace pippin::fs {

/// Block 0 of a data directory's `blocks`. It lies within one sector, so it never tears.
struct Label {
  static constexpr std::array<char, 8> kMagic{'P', 'I', 'P', 'N', 'F', 'I', 'L', 'E'};
  static constexpr std::uint32_t kVersion = 2;

  /// None if the directory is new. Throws if it is of another kind or version, or damaged. Parks.
  static std::optional<Label> read(Disk& disk);
  void write(Disk& disk);

  /// Throws `Errc::kInvalidArgument` if a file system cannot have `size`. 0 is the usual one.
  static std::uint32_t blocks_for(std::uint64_t size, Disk& disk);

  /// Of each of the two.
  std::uint64_t journal_size() const;

  /// The most that all inodes may weigh, for a checkpoint to fit into half a journal.
  std::uint64_t weight_limit() const;

  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kVersion;
  std::uint32_t blocks = 0;
  std::uint64_t file_system = 0;  ///< Random, and the same on every replica.
  std::uint64_t replica = 0;      ///< Random.
  std::uint16_t is_formatted = 0;
  std::uint16_t is_shared = 0;   ///< It is a replica, and a chain would undo what it did alone.
  std::uint16_t is_partial = 0;  ///< It is catching up, and of no use by itself.
  std::uint16_t was_closed = 0;
  std::uint64_t sum = 0;

  // Version 1 ends here.
  std::uint64_t chain_version =
      0;  ///< The last in which it has been a link, with all that its chain had.
  std::uint64_t has_diverged = 0;  ///< A chain has gone on from an earlier state than it has.
};

}  // namespace pippin::fs
