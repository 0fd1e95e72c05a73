#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace pippin::rpc {

/// Memory that an RDMA device can send from without a copy. It starts at a page, filled with zeros.
/// Any core may send from it. Registering it is slow, so make a few large ones, and keep them.
class Buffer {
 public:
  Buffer() = default;

  /// Throws `Errc::kUnavailable` if there is not so much.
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
