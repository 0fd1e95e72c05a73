#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pippin {

/// An address as users write it, before any name is looked up.
struct HostPort {
  /// Reads `HOST:PORT` or `[IPV6]:PORT`; a bare `PORT` or `:PORT` is on loopback. Throws
  /// `Errc::kInvalidArgument`.
  static HostPort parse(std::string_view text);

  std::string to_string() const;

  std::string host;
  std::uint16_t port = 0;
};

/// `SCHEME://PLACE`: how users name a fabric, a cluster, an RPC server or a UDP device. Whoever
/// uses a URL checks its scheme, since only that code can say what it expects.
struct Url {
  /// Names and values, as in `?name=value&name=value`.
  using Query = std::vector<std::pair<std::string, std::string>>;

  /// Never throws. The scheme comes back in lower case, and is empty if the text has none.
  static Url parse(std::string_view text);

  /// Drops the space around each part, and makes the names lower case.
  static Query parse_query(std::string_view text);

  std::string to_string() const { return scheme + "://" + place; }

  /// The parts of the place before and after its question mark.
  std::string_view path() const { return std::string_view{place}.substr(0, place.find('?')); }
  std::string_view query() const {
    return std::string_view{place}.substr(std::min(path().size() + 1, place.size()));
  }

  /// Throws `Errc::kInvalidArgument`.
  HostPort host_and_port() const;

  std::string scheme;
  std::string place;
};

}  // namespace pippin
