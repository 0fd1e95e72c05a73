#pragma once

#include "kv/format/record.h"
#include "kv/heap/reservation.h"

namespace pippin::kv {

/// A new record that no slot points to yet.
class Draft {
 public:
  Draft(rdma::Connection& connection, Heap& heap) : room_{heap}, buffer_{connection.buffers()} {}

  /// Replaces what the draft holds, without parking. False if `reserve` must come first.
  [[gnu::always_inline]] bool try_fill(const RecordContents& contents) {
    if (!room_.try_allocate(SizeClass::view(contents.size()))) return false;
    unsent_ = encode_record(contents, room_.version(), buffer_);
    marks_ = contents.marks();
    return true;
  }

  /// Gets a chunk for a record of `size` bytes, as `WriteThrottle::allocate` does.
  void reserve(std::size_t size, Reserve reserve = Reserve::kKeep) {
    room_.allocate(SizeClass::view(size), reserve);
  }

  /// Uses a chunk that was reserved for its next record.
  void take_from(Reservation& room) { room_.take_from(room); }

  /// As `Reservation::is_valid`.
  bool is_valid() const { return room_.is_valid(); }

  Chunk chunk() const { return room_.chunk(); }

  /// What a slot holds once the record is published.
  SlotWord word(std::uint8_t fingerprint) const { return {fingerprint, chunk(), marks_}; }

  /// Queues the WRITE, unless an earlier batch made it. No later verb of the batch overtakes it.
  [[gnu::always_inline]] void write(rdma::Batch& batch) {
    if (!unsent_.empty()) batch.write(chunk().address(), std::exchange(unsent_, {}));
  }

  /// Call once a slot points to the record, or may.
  Chunk release() { return room_.release(); }

 private:
  Reservation room_;
  SlotWord::Marks marks_{};
  Bytes unsent_;
  rdma::Buffer buffer_;
};

/// Writes `draft`, and commits `word` in the place of `expected`. Returns what the slot held. The
/// draft is released if that is `expected`, or if the outcome is unknown.
[[gnu::always_inline]] inline SlotWord commit_draft(rdma::Connection& connection,
                                                    SlotSnapshot expected, Draft& draft,
                                                    SlotWord word, bool hurries = false) {
  rdma::Batch batch{connection};
  draft.write(batch);
  try {
    const SlotWord found = commit(batch, expected.slot, expected.word, word, hurries);
    if (found == expected.word) draft.release();
    return found;
  } catch (const Error&) {
    draft.release();
    throw;
  }
}

}  // namespace pippin::kv
