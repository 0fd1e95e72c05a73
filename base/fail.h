#pragma once

#include <string>
#include <string_view>

#include <fmt/core.h>

#include <pippin/error.h>

namespace pippin {

[[noreturn]] void throw_error(Errc code, fmt::string_view format, fmt::format_args args);

/// Throws an `Error` whose message is formatted.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Errc code, fmt::format_string<Args...> format,
                                                 Args&&... args) {
  throw_error(code, format, fmt::make_format_args(args...));
}

/// Prints the message and aborts, for a broken invariant. Safe in a signal handler.
[[noreturn, gnu::cold]] void die(std::string_view message) noexcept;

/// States an invariant. Checked in every build.
inline void require(bool holds, std::string_view otherwise) noexcept {
  if (!holds) [[unlikely]]
    die(otherwise);
}

/// The system's words for an `errno` value.
std::string describe_errno(int number);

/// A user's text in quotes, with control characters escaped and great lengths cut, for a message.
std::string quote(std::string_view text);

}  // namespace pippin
