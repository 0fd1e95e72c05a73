#pragma once

#include <string>
#include <string_view>

#include <fmt/core.h>

#include <pippin/error.h>

namespace pippin::ycsb {

/// Refuses bad input, with a formatted message.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error{Errc::kInvalidArgument, fmt::vformat(format, fmt::make_format_args(args...))};
}

/// Prints a warning on standard error.
void warn(std::string_view message);

/// A user's text for a message: control characters are escaped, and great lengths are cut.
std::string escape(std::string_view text);

/// Drops white space from both ends.
std::string_view trim(std::string_view text);

/// Lowers the ASCII letters.
std::string to_lower(std::string_view text);

/// The items, with commas between them.
template <class Items>
std::string list(const Items& items) {
  std::string text;
  for (const auto& item : items) text += fmt::format("{}{}", text.empty() ? "" : ", ", item);
  return text;
}

/// Removes the first line from `text` and returns it. A line ends with LF, CR or CR LF.
std::string_view take_line(std::string_view& text);

}  // namespace pippin::ycsb
