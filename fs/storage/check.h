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
    std::vector<std::string> faults{};  ///< Each says where the fault is. At most 100 are kept.
  };

  std::vector<OfDisk> disks;
  std::vector<std::string> differences;  ///< How each disk differs from the first readable disk.
};

/// Verifies the journal, the directory tree and every block of each disk, and compares the disks.
/// It changes nothing, except that with `repairs` it restores damaged blocks from another disk.
/// Parks.
CheckReport check(std::span<Disk* const> disks, bool repairs);

}  // namespace pippin::fs
