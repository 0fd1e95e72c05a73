#pragma once

#include "kv/format/record.h"
#include "kv/heap/reservation.h"

namespace pippin::kv {

/// A write's place in a sequence of writes that are prepared together and must commit in order.
class CommitTurn {
 public:
  virtual ~CommitTurn() = default;

  /// Parks until the earlier writes have committed. Returns false if this write must not commit.
  virtual bool await() = 0;

  /// Tells the next write that this one has committed. May park until the others have, too.
  virtual void pass() = 0;
};

/// A new record that no slot points to yet.
class Draft {
 public:
  Draft(rdma::Connection& connection, Heap& heap)
      : connection_{connection}, room_{heap}, buffer_{connection.buffers()} {}

  /// Encodes `contents` as the draft's record, replacing any earlier record. Never parks. Returns
  /// false if the core has no chunk at hand; then call `reserve` and try again.
  [[gnu::always_inline]] bool try_fill(const RecordContents& contents) {
    if (!room_.try_allocate(SizeClass::at_least(contents.size()))) return false;
    // On a mapped connection, a WRITE that missed the cache would hold up the CAS behind it.
    constexpr std::size_t kWritesAhead = 32;
    if (connection_.is_mapped()) {
      const Chunk soon = room_.heap().peek(chunk().size_class(), kWritesAhead);
      if (soon) connection_.warm(soon.address(), contents.size());
    }
    unsent_ = encode_record(contents, room_.version(), buffer_);
    marks_ = contents.marks();
    return true;
  }

  /// Gets a chunk for a record of `size` bytes, as `WriteThrottle::allocate` does.
  void reserve(std::size_t size, Reserve reserve = Reserve::kKeep) {
    room_.allocate(SizeClass::at_least(size), reserve);
  }

  /// The chunk for the draft's next record.
  Reservation& room() { return room_; }

  /// As `Reservation::is_valid`.
  bool is_valid() const { return room_.is_valid(); }

  Chunk chunk() const { return room_.chunk(); }

  /// With a turn, the record may be committed only once `await_turn` has returned true.
  void set_turn(CommitTurn* turn) { turn_ = turn; }
  bool await_turn() const { return turn_ == nullptr || turn_->await(); }

  /// What a slot holds once the record is published.
  SlotWord word(std::uint8_t fingerprint) const { return {fingerprint, chunk(), marks_}; }

  const std::byte* bytes() const { return buffer_.data(); }
  RecordView record() const { return RecordView{bytes()}; }

  /// Queues the WRITE of the record, unless an earlier batch has sent it. No later verb of the
  /// batch overtakes the WRITE.
  [[gnu::always_inline]] void write(rdma::Batch& batch) {
    if (!unsent_.empty()) batch.write(chunk().address(), std::exchange(unsent_, {}));
  }

  /// Writes the record, and swaps the slot from `expected` to `word` by CAS. Returns what the slot
  /// held. The chunk is released if the CAS succeeded, or if its outcome is unknown. Parks.
  [[gnu::always_inline]] SlotWord commit(SlotSnapshot expected, SlotWord word) {
    try {
      const SlotWord found{commit_by([&]() __attribute__((always_inline)) {
        return rdma::write_and_swap(connection_, chunk().address(), std::exchange(unsent_, {}),
                                    {expected.slot, expected.word.bits(), word.bits()});
      })};
      if (found == expected.word) release();
      return found;
    } catch (const Error&) {
      release();
      throw;
    }
  }

  /// Gives up ownership of the chunk. Call once a slot points to the record, or might.
  Chunk release() { return room_.release(); }

 private:
  rdma::Connection& connection_;
  Reservation room_;
  SlotWord::Marks marks_{};
  CommitTurn* turn_ = nullptr;
  Bytes unsent_;
  rdma::Buffer buffer_;
};

}  // namespace pippin::kv
