#include "rdma/buffer_pool.h"

#include <algorithm>

#include <pippin/size.h>

#include "base/fail.h"

namespace pippin::rdma {
namespace {

constexpr std::size_t kMostPerCore = 8 * kGiB;
constexpr std::size_t kFirstChunk = 512 * kKiB;

}  // namespace

std::byte* BufferPool::carve(std::size_t capacity) {
  if (capacity > kLargestBuffer) {
    fail(Errc::kInvalidArgument, "a transfer is limited to {}; split it",
         format_size(kLargestBuffer));
  }
  if (uncarved_.size() < capacity) {
    if (registered_bytes_ + capacity > kMostPerCore) {
      fail(Errc::kUnavailable,
           "a core's transfers in flight are limited to {}; move large values on fewer fibers",
           format_size(kMostPerCore));
    }
    // The first chunk is small: a core may have a connection to each of many nodes, and most
    // connections need little buffer memory.
    const bool is_little = chunks_.empty() && capacity <= kFirstChunk;
    Mapping chunk =
        is_little ? Mapping::of_small_pages(kFirstChunk) : Mapping::of_huge_pages(capacity);
    chunks_.reserve(chunks_.size() + 1);
    transport_.register_memory(chunk.bytes());
    uncarved_ = chunk.bytes();
    registered_bytes_ += chunk.size();
    chunks_.push_back(std::move(chunk));
  }
  // Leave a cache line between buffers. Otherwise buffers of the same power-of-two size would
  // compete for the same cache sets.
  std::byte* const buffer = uncarved_.data();
  uncarved_ = uncarved_.subspan(std::min(capacity + kCacheLine, uncarved_.size()));
  return buffer;
}

}  // namespace pippin::rdma
