#pragma once

#include <utility>

#include "kv/heap/heap.h"
#include "kv/heap/record.h"

namespace pippin::kv {

/// A new record that no slot points to yet. Its chunk goes back to the heap unless it is released.
class Draft {
 public:
  Draft(rdma::Connection& connection, Heap& heap) : heap_{heap}, buffer_{connection.buffers()} {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { discard(); }

  /// Replaces what the draft holds, without parking. False if `reserve` must come first.
  bool try_fill(const RecordContents& contents) {
    const SizeClass size_class = SizeClass::holding(contents.size());
    if (chunk().size_class() != size_class) {
      discard();
      allocation_ = heap_.try_allocate(size_class);
      if (!chunk()) return false;
    }
    unsent_ = encode_record(contents, allocation_.version, buffer_);
    return true;
  }

  /// Gets a chunk for a record of `size` bytes, as `Heap::allocate` does.
  void reserve(std::size_t size) {
    discard();
    allocation_ = heap_.allocate(SizeClass::holding(size));
  }

  Chunk chunk() const { return allocation_.chunk; }

  /// Queues the WRITE, unless an earlier batch made it. No later verb of the batch overtakes it.
  void write(rdma::Batch& batch) {
    if (!unsent_.empty()) batch.write(chunk().address(), std::exchange(unsent_, {}));
  }

  /// Call once a slot points to the record, or may.
  Chunk release() { return std::exchange(allocation_.chunk, {}); }

 private:
  void discard() {
    if (chunk()) heap_.free(release());
  }

  Heap& heap_;
  Heap::Allocation allocation_;
  Bytes unsent_;
  rdma::Buffer buffer_;
};

}  // namespace pippin::kv
