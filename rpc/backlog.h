#pragma once

#include <vector>

#include "rpc/frame.h"
#include "rpc/link.h"

namespace pippin::rpc {

/// Bytes that wait to be sent, in order: some copied here, and some left with their owners.
class Backlog {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }

  void add(const Header& header) {
    out_ = wire::put(header, room_for(sizeof header));
    size_ += sizeof header;
  }

  /// Returns how many of its bytes were left in place.
  std::size_t add(const Outgoing& message, const wire::Extent& extent) {
    std::byte* const start = room_for(extent.copied());
    wire::Writer writer{start, extent.copy_below, pieces_, unlisted_};
    out_ = message.write(message.value, start, writer);
    unlisted_ = writer.unlisted();
    size_ += extent.size;
    return extent.size - static_cast<std::size_t>(out_ - start);
  }

  /// Valid until the next change.
  Pieces pieces() {
    list();
    return Pieces{pieces_}.subspan(next_);
  }

  /// Drops the first bytes, but keeps their memory until `clear`.
  void advance(std::size_t bytes);

  /// Hands the first `most` bytes to an empty backlog, which then depends on this one's memory.
  void pass_on(std::size_t most, Backlog& to);

  /// Makes copies of all that is left, so that it depends on no other memory.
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
  std::size_t detached_ = 0;  // So many of the pieces are known to be copies.
  std::size_t size_ = 0;

  std::vector<MessageBuffer> blocks_;
  const std::byte* unlisted_ = nullptr;  // From here to `out_` is the last piece, and still grows.
  std::byte* out_ = nullptr;
  std::byte* end_ = nullptr;
};

}  // namespace pippin::rpc
