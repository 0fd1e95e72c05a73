#pragma once

#include <span>

#include "base/bytes.h"

namespace pippin::rpc {

using Pieces = std::span<const Bytes>;

/// A transport's end of one connection: a stream of bytes each way. One fiber sends and one
/// receives. Their calls park, cancellably, and throw `Errc::kConnectionLost` with a clause for a
/// longer message, such as "it closed the connection".
class Link {
 public:
  virtual ~Link() = default;

  /// Below this size, copying a field costs less than gathering it.
  virtual std::size_t copy_below() const = 0;

  /// Sends a prefix of `pieces` with one doorbell, and returns its length; or waits for space, and
  /// returns 0. Once it has parked, it no longer reads the list. Only a device may still read the
  /// bytes, until `let_go` returns.
  virtual std::size_t send(Pieces pieces) = 0;

  /// As `send`, for the rest of a slice whose header has been sent.
  virtual std::size_t send_slice(Pieces pieces) { return send(pieces); }

  /// Returns once no device is reading the bytes that a parked `send` was given. Cannot be
  /// cancelled, but breaks the link rather than wait long.
  virtual void let_go() noexcept {}

  /// Closes the link: tells the peer, and releases what the link shares with other links. Only
  /// `let_go` may be called afterward.
  virtual void shut() noexcept = 0;

  /// Returns at least one byte. The bytes are valid until the next call.
  virtual Bytes receive() = 0;

  /// Receives the next bytes of a slice directly into their destination, and returns how many. If
  /// it returns 0, the caller must use `receive` instead.
  virtual std::size_t receive_slice(MutableBytes /*into*/) { return 0; }
};

/// Calls `take(bytes)` with the first `most` bytes of `pieces`, and returns how many there were.
template <class Take>
std::size_t for_first(Pieces pieces, std::size_t most, Take take) {
  std::size_t taken = 0;
  for (; !pieces.empty() && taken < most; pieces = pieces.subspan(1)) {
    const Bytes part = pieces.front().first(std::min(pieces.front().size(), most - taken));
    take(part);
    taken += part.size();
  }
  return taken;
}

}  // namespace pippin::rpc
