#pragma once

#include <string>
#include <string_view>

#include "base/fail.h"
#include "base/text.h"

// What the subcommands say to their user.
namespace pippin {

/// Throws `Errc::kInvalidArgument` for bad input, with a formatted message.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Errc::kInvalidArgument, text_of_format(format), fmt::make_format_args(args...));
}

/// Prints a warning on standard error.
void warn(std::string_view message);

/// If standard error is a terminal, shows a line there in the place of the last such line.
void show_progress(std::string_view line);

/// As `quote`, without the quotes.
std::string escape(std::string_view text);

}  // namespace pippin
