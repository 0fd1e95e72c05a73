#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

#include "fs/client/client.h"

namespace pippin::apps {

/// What the operations get as their user data.
struct Mounted {
  fs::Client& client;
  bool is_alone = false;
  Time next_complaint{};

  /// The entries of each open directory, as they were when reading began.
  std::map<std::uint64_t, std::vector<fs::DirectoryEntry>> listings{};
  std::uint64_t last_listing = 0;
};

/// The FUSE handlers, which turn the kernel's requests into calls on a client. They park.
const fuse_lowlevel_ops& fuse_operations();

}  // namespace pippin::apps
