#pragma once

#include "fs/client/client.h"

namespace pippin::fs {

/// The result of resolving a path.
struct Place {
  /// Whether the path ends in an ordinary name, and not in `.`, `..` or no name at all.
  bool is_named() const { return !name.empty() && name != "." && name != ".."; }

  InodeNumber parent = kRoot;
  std::string name{};
  Child child{};           ///< `child.inode` is 0 if the last name does not exist.
  bool has_slash = false;  ///< The path ends in a slash, so it must name a directory.
};

enum class Last {
  kFollowed,
  kFollowedBeforeSlash,
  kFollowedUnlessBeforeSlash,
  kAsItIs,
};

/// Follows symbolic links; `last` says whether to follow a link at the end of the path. Call it
/// inside an operation of the client.
Place resolve(Client& client, std::string_view path, Last last);

}  // namespace pippin::fs
