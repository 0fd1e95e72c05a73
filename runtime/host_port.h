#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pippin::runtime {

/// An address as users write it, before any name is looked up.
struct HostPort {
  /// Reads `HOST:PORT` or `[IPV6]:PORT`; a bare `PORT` or `:PORT` is on loopback. Throws
  /// `Errc::kInvalidArgument`.
  static HostPort parse(std::string_view text);

  std::string to_string() const;

  std::string host;
  std::uint16_t port = 0;
};

}  // namespace pippin::runtime
