#pragma once

#include <compare>
#include <cstdint>

namespace pippin::rdma {

/// An offset into a memory node's region. The node never hands out offset 0, so that means "none".
struct RemoteAddress {
  std::uint64_t offset = 0;

  explicit operator bool() const { return offset != 0; }
  RemoteAddress operator+(std::uint64_t bytes) const { return {offset + bytes}; }
  auto operator<=>(const RemoteAddress&) const = default;
};

/// A contiguous range of a memory node's region.
struct Extent {
  RemoteAddress start;
  std::uint64_t size = 0;
};

}  // namespace pippin::rdma
