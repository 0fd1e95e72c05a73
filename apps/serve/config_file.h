#pragma once

#include <string>
#include <utility>
#include <vector>

namespace pippin::serve {

/// One setting of a file, as the flag that it stands for.
struct Assignment {
  std::string flag;  ///< Such as `--max-unread`.
  std::string value;
  std::string as_written;  ///< For a setting that is text: 1.10 is then not 1.1, nor 0x10 16.
  std::string place;       ///< The file and the line, for a message.
};

/// Reads TOML that has no tables or arrays. Throws `Errc::kInvalidArgument`.
std::vector<Assignment> read_config(const std::string& path);

}  // namespace pippin::serve
