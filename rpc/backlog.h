#pragma once

#include <vector>

#include "rpc/frame.h"
#include "rpc/link.h"

namespace pippin::rpc {

/// A queue of bytes waiting to be sent. Some are copied into the backlog; others are only
/// referenced, in their owners' memory.
class Backlog {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }

  void add(const Header& header) {
    out_ = wire::put(header, room_for(sizeof header));
    size_ += sizeof header;
  }

  /// Encodes and appends a message. Returns how many of its bytes are referenced rather than
  /// copied.
  std::size_t add(const Outgoing& message, const wire::Extent& extent) {
    std::byte* const start = room_for(extent.copied());
    wire::Writer writer{start, extent.copy_below, pieces_, unlisted_};
    out_ = message.write(message.value, start, writer);
    unlisted_ = writer.unlisted();
    size_ += extent.size;
    return extent.size - static_cast<std::size_t>(out_ - start);
  }

  /// The unsent bytes, as a gather list. Valid until the backlog next changes.
  Pieces pieces() {
    list();
    return Pieces{pieces_}.subspan(next_);
  }

  /// Drops the first bytes, but keeps their memory until `clear`.
  void advance(std::size_t bytes);

  /// Moves the first `most` bytes to the empty backlog `to`, which then refers to this one's
  /// memory.
  void pass_on(std::size_t most, Backlog& to);

  /// Copies all unsent bytes, so that the backlog no longer refers to any other memory.
  void detach();

  void clear();

 private:
  std::byte* room_for(std::size_t bytes) {
    if (static_cast<std::size_t>(end_ - out_) < bytes) [[unlikely]]
      add_block(bytes);
    return out_;
  }

  void list() {
    if (unlisted_ != out_) pieces_.emplace_back(std::exchange(unlisted_, out_), out_);
  }

  void add_block(std::size_t least);

  std::vector<Bytes> pieces_;
  std::size_t next_ = 0;
  std::size_t detached_ = 0;  // How many of the first `pieces_` `detach` need not copy again.
  std::size_t size_ = 0;

  std::vector<MessageBuffer> blocks_;
  // The start of the last piece, which runs to `out_`, is still growing, and is not in `pieces_`
  // yet.
  const std::byte* unlisted_ = nullptr;
  std::byte* out_ = nullptr;
  std::byte* end_ = nullptr;
};

}  // namespace pippin::rpc
