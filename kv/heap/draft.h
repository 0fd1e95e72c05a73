#pragma once

#include "kv/format/record.h"
#include "kv/heap/reservation.h"

namespace pippin::kv {

/// A new record that no slot points to yet.
class Draft {
 public:
  Draft(rdma::Connection& connection, Heap& heap) : room_{heap}, buffer_{connection.buffers()} {}

  /// Encodes `contents` as the draft's record, replacing any earlier record. Never parks. Returns
  /// false if the core has no chunk at hand; then call `reserve` and try again.
  [[gnu::always_inline]] bool try_fill(const RecordContents& contents) {
    if (!room_.try_allocate(SizeClass::at_least(contents.size()))) return false;
    unsent_ = encode_record(contents, room_.version(), buffer_);
    marks_ = contents.marks();
    return true;
  }

  /// Gets a chunk for a record of `size` bytes, as `WriteThrottle::allocate` does.
  void reserve(std::size_t size, Reserve reserve = Reserve::kKeep) {
    room_.allocate(SizeClass::at_least(size), reserve);
  }

  /// Takes over the chunk of `room` for the draft's next record.
  void take_from(Reservation& room) { room_.take_from(room); }

  /// As `Reservation::is_valid`.
  bool is_valid() const { return room_.is_valid(); }

  Chunk chunk() const { return room_.chunk(); }

  /// What a slot holds once the record is published.
  SlotWord word(std::uint8_t fingerprint) const { return {fingerprint, chunk(), marks_}; }

  /// Queues the WRITE of the record, unless an earlier batch has sent it. No later verb of the
  /// batch overtakes the WRITE.
  [[gnu::always_inline]] void write(rdma::Batch& batch) {
    if (!unsent_.empty()) batch.write(chunk().address(), std::exchange(unsent_, {}));
  }

  /// Gives up ownership of the chunk. Call once a slot points to the record, or might.
  Chunk release() { return room_.release(); }

 private:
  Reservation room_;
  SlotWord::Marks marks_{};
  Bytes unsent_;
  rdma::Buffer buffer_;
};

/// Writes `draft`, and swaps the slot from `expected` to `word` by CAS. Returns what the slot held.
/// The draft is released if the CAS succeeded, or if its outcome is unknown.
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
