#pragma once

#include <string>
#include <string_view>

#include <fmt/format.h>

#include <pippin/error.h>

namespace pippin {

[[noreturn]] void throw_error(Errc code, fmt::string_view format, fmt::format_args args);

/// The text of a format string. fmt 9 has only the implicit conversion, which fmt 12 deprecates.
template <class Format>
fmt::string_view text_of_format(const Format& format) {
#if FMT_VERSION >= 100'000
  return format.get();
#else
  return format;
#endif
}

/// Throws an `Error` whose message is formatted.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Errc code, fmt::format_string<Args...> format,
                                                 Args&&... args) {
  throw_error(code, text_of_format(format), fmt::make_format_args(args...));
}

/// The code of an error, for throwing another error with the same code.
inline Errc code_of(const Error& error) { return static_cast<Errc>(error.code().value()); }

/// Prints the message and aborts, for a broken invariant. Safe in a signal handler.
[[noreturn, gnu::cold]] void die(std::string_view message) noexcept;

/// States an invariant. Checked in every build.
inline void require(bool holds, std::string_view otherwise) noexcept {
  if (!holds) [[unlikely]]
    die(otherwise);
}

/// The system's message for an `errno` value.
std::string describe_errno(int number);

/// Quotes a user's text for a message. Escapes control characters, and truncates a long text.
std::string quote(std::string_view text);

}  // namespace pippin
