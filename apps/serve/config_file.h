#pragma once

#include <string>
#include <utility>
#include <vector>

namespace pippin::serve {

/// One setting of a file, as the flag that it stands for.
struct Assignment {
  std::string flag;  ///< Such as `--max-unread`.
  std::string value;
  /// The value as it was typed, for settings that are text: 1.10 must not become 1.1, nor 0x10
  /// become 16.
  std::string as_written;
  std::string place;  ///< The file and the line, for a message.
};

/// Reads TOML that has no tables or arrays. Throws `Errc::kInvalidArgument`.
std::vector<Assignment> read_config(const std::string& path);

}  // namespace pippin::serve
