#pragma once

#include <span>

#include "base/bytes.h"

namespace pippin::rpc {

using Pieces = std::span<const Bytes>;

/// A transport's end of one connection: a stream of bytes each way. One fiber sends and one
/// receives. Their calls park, cancellably, and throw `Errc::kConnectionLost` with a clause.
class Link {
 public:
  virtual ~Link() = default;

  /// Below this size, copying a field costs less than gathering it.
  virtual std::size_t copy_below() const = 0;

  /// Sends the first bytes of `pieces` with one doorbell, and returns how many; or waits for room,
  /// and returns 0. Once it has parked, it looks at neither the list nor, but for `let_go`, the
  /// bytes.
  virtual std::size_t send(Pieces pieces) = 0;

  /// The same for what is left of a slice, whose header has been sent.
  virtual std::size_t send_slice(Pieces pieces) { return send(pieces); }

  /// Returns once a device no longer reads what a parked `send` was given. Cannot be cancelled, but
  /// soon breaks the link instead of waiting on.
  virtual void let_go() noexcept {}

  /// Tells the peer, and gives up what the link shares with others. Only `let_go` may follow.
  virtual void shut() noexcept = 0;

  /// At least one byte. They last until the next call.
  virtual Bytes receive() = 0;

  /// Receives the next bytes of a slice straight into their place, and returns how many. With 0,
  /// they come from `receive`.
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
