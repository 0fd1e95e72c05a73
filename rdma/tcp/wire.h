#pragma once

#include <memory>

#include <pippin/rdma/options.h>

#include "net/channel.h"
#include "net/pipe.h"
#include "rdma/transport.h"

// The protocol of the `tcp` fabric after the handshake, whose version number covers it too. A
// client sends requests, each a header and a body. The node answers with frames, in the order of
// the verbs.
namespace pippin::rdma::tcp {

/// A longer READ or WRITE goes in pieces, which end at multiples of this in the region.
inline constexpr std::size_t kLongestPiece = 64 * kKiB;

/// The body of a frame ends with the first result that takes it past this.
inline constexpr std::size_t kFullFrame = 128 * kKiB;

struct Request {
  // Values of `kind`, in addition to those of `Opcode`.
  static constexpr std::uint32_t kMessage = 16;  ///< `target` is a `ClientId`.
  static constexpr std::uint32_t kRequest = 17;  ///< The body is a `NodeRequest`.

  /// A READ has no body. An atomic's body is as many of a `Verb`'s operands as it needs, in order,
  /// and a chain's body is its `Swap`s.
  std::size_t body_size() const {
    switch (kind) {
      case static_cast<std::uint32_t>(Opcode::kRead): return 0;
      case static_cast<std::uint32_t>(Opcode::kCompareAndSwap): return 16;
      default: return length;
    }
  }

  std::size_t result_size() const {
    if (kind == static_cast<std::uint32_t>(Opcode::kSwapChain)) return sizeof(std::uint64_t);
    return kind == static_cast<std::uint32_t>(Opcode::kWrite) ? 0 : length;
  }

  std::uint32_t kind;
  std::uint32_t length;
  std::uint64_t target;
};

struct Frame {
  enum class Kind : std::uint16_t { kResults, kMessage, kReply, kRefusal };

  Kind kind;
  std::uint16_t verbs;  ///< How many verbs have their results in the body, back to back.
  std::uint32_t size;
};

/// A buffer of bytes to send or parse. Its memory is committed only as it is touched.
class ByteQueue {
 public:
  /// Enough for a full frame, or as many bytes of requests, plus one more piece.
  static constexpr std::size_t kCapacity = 4 * kFullFrame;

  Bytes unread() const { return {&(*bytes_)[first_], end_ - first_}; }
  bool empty() const { return first_ == end_; }

  void drop(std::size_t size) {
    first_ += size;
    if (first_ == end_) first_ = end_ = 0;
  }

  /// The free space at the end. May move the unread bytes, which invalidates views of them.
  MutableBytes room() {
    if (first_ >= kCapacity / 4) {
      std::memmove(bytes_->data(), &(*bytes_)[first_], end_ - first_);
      end_ -= std::exchange(first_, 0);
    }
    return {bytes_->data() + end_, kCapacity - end_};
  }

  void extend(std::size_t size) { end_ += size; }

  /// `more` must fit in the free space.
  void append(Bytes more) {
    if (!more.empty()) std::memcpy(bytes_->data() + end_, more.data(), more.size());
    extend(more.size());
  }

 private:
  using Storage = std::array<std::byte, kCapacity>;

  std::unique_ptr<Storage> bytes_ = std::make_unique_for_overwrite<Storage>();
  std::size_t first_ = 0;
  std::size_t end_ = 0;
};

/// Agrees with the other side on TLS, and takes the connection over. Parks.
std::unique_ptr<net::Pipe> open_pipe(net::Channel& channel, net::Pipe::Side side,
                                     const Options& options);

}  // namespace pippin::rdma::tcp
