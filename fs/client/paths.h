#pragma once

#include "fs/client/client.h"

namespace pippin::fs {

/// Where a path leads.
struct Place {
  /// Whether it ends in a name that a directory may have, and not in `.`, `..` or nothing.
  bool is_named() const { return !name.empty() && name != "." && name != ".."; }

  InodeNumber parent = kRoot;
  std::string name{};
  Child child{};           ///< Its inode is 0 if the last name is not there.
  bool has_slash = false;  ///< At its end, so that it must be a directory.
};

enum class Last {
  kFollowed,
  kFollowedBeforeSlash,
  kFollowedUnlessBeforeSlash,
  kAsItIs,
};

/// Follows symbolic links, and the one at the end as `last` says. For an operation of the client.
Place resolve(Client& client, std::string_view path, Last last);

}  // namespace pippin::fs
