#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace pippin::rpc {

/// Memory that an RDMA device can send from without a copy. It is page-aligned, and starts zeroed.
/// Any core may send from it. Registration is slow, so make a few large buffers, and keep them.
class Buffer {
 public:
  Buffer() = default;

  /// Throws `Errc::kUnavailable` if that much memory is not available.
  explicit Buffer(std::size_t size);

  Buffer(Buffer&& other) noexcept : bytes_{std::exchange(other.bytes_, {})} {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Buffer();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace pippin::rpc
