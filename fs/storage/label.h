#pragma once

#include "fs/inode.h"
#include "fs/storage/disk.h"

namespace pippin::fs {

/// The superblock: block 0 of a data directory's `blocks` file. It lies within one sector, so a
/// write of it is never torn.
struct Label {
  static constexpr std::array<char, 8> kMagic{'P', 'I', 'P', 'N', 'F', 'I', 'L', 'E'};
  static constexpr std::uint32_t kVersion = 2;

  /// Returns nothing if the directory is new. Throws if the label is not Pippin's, has an unknown
  /// version, or is damaged. Parks.
  static std::optional<Label> read(Disk& disk);
  void write(Disk& disk);

  /// The number of blocks for `size` bytes; 0 selects the default size. Throws
  /// `Errc::kInvalidArgument` if `size` is out of range.
  static std::uint32_t blocks_for(std::uint64_t size, Disk& disk);

  /// The size of each of the two journal files.
  std::uint64_t journal_size() const;

  /// The limit on the total weight of all inodes, so that a checkpoint fits into half a journal
  /// file.
  std::uint64_t weight_limit() const;

  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kVersion;
  std::uint32_t blocks = 0;
  std::uint64_t file_system = 0;  ///< Random, and the same on every replica.
  std::uint64_t replica = 0;      ///< Random.
  std::uint16_t is_formatted = 0;
  /// The directory is a replica, so its chain would undo any changes that were made to it alone.
  std::uint16_t is_shared = 0;
  std::uint16_t is_partial = 0;  ///< The replica is catching up, and is unusable by itself.
  std::uint16_t was_closed = 0;
  std::uint64_t sum = 0;

  // Version 1 ends here.
  std::uint64_t chain_version =
      0;  ///< The last chain version in which this replica was a fully caught-up link.
  /// The chain has continued from an older state than this replica has.
  std::uint64_t has_diverged = 0;
};

}  // namespace pippin::fs
