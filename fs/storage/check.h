#pragma once

#include <span>
#include <string>
#include <vector>

#include "fs/storage/disk.h"

namespace pippin::fs {

struct CheckReport {
  struct OfDisk {
    std::uint64_t inodes = 0;
    std::uint64_t blocks = 0;
    std::uint64_t repaired = 0;
    std::vector<std::string> faults{};  ///< Each names its place. There are at most a hundred.
  };

  std::vector<OfDisk> disks;
  std::vector<std::string> differences;  ///< Of each from the first that can be read.
};

/// Verifies the journal, the tree and every block of each, and compares them. It changes nothing,
/// unless it `repairs` a damaged block from another disk. Parks.
CheckReport check(std::span<Disk* const> disks, bool repairs);

}  // namespace pippin::fs
