#pragma once

#include <pippin/rpc/serialize.h>

#include "base/bytes.h"
#include "base/fail.h"

namespace pippin::rpc {

/// The format of a value that is stored on its own: seven bytes of magic, one byte of version, and
/// the value's encoding.
struct VersionedFormat {
  template <class Value>
  std::string close(const Value& value) const {
    return (std::string{magic} + version).append(as_text(encode(value)));
  }

  /// Throws `Errc::kCorrupt` or `Errc::kIncompatible`.
  template <class Value>
  Value open(std::string_view bytes) const {
    if (!bytes.starts_with(magic) || bytes.size() == magic.size())
      fail(Errc::kCorrupt, "{} holds something else than Pippin has put there", place);
    if (bytes[magic.size()] != version) {
      fail(Errc::kIncompatible,
           "{} has format {} and this program format {}; use the release that wrote it", place,
           int{bytes[magic.size()]}, int{version});
    }
    return decode<Value>(std::as_bytes(std::span{bytes.substr(magic.size() + 1)}));
  }

  /// For migrations: `of_version` is this format at an earlier version, and `marks` tells whether
  /// `bytes` start with this format's magic and version.
  constexpr VersionedFormat of_version(char earlier) const { return {magic, earlier, place}; }
  bool marks(std::string_view bytes) const {
    return bytes.starts_with(std::string{magic} + version);
  }

  std::string_view magic;
  char version;
  std::string_view place;  ///< Where the value is stored, for error messages.
};

}  // namespace pippin::rpc
