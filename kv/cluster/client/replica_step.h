#pragma once

#include "kv/access/write_step.h"
#include "kv/node/client.h"

namespace pippin::kv::cluster {

/// What a compare-and-swap on a key expects to find.
struct Expected {
  bool operator==(const Expected&) const = default;

  std::uint64_t version = kAbsent;
  LockState lock_state = LockState::kNone;
};

/// A `WriteStep` on one copy of a key in a cluster. It shows the slot as it is, even with a
/// tombstone, a lock record or an expired record, since only the caller can remove those from all
/// copies.
class ReplicaStep : private WriteStep {
 public:
  ReplicaStep(Client& client, const Key& key)
      : WriteStep{client.context(), key, RecordCopy::Needed::kForGood} {}

  /// Pins the epoch and reads the slot. The fiber may hold a pin on another node.
  void read(Part part);

  // The result of `read` or of a successful `put`. It stays valid after `unpin`, but not after any
  // other change.
  bool has_slot() const { return has_slot_; }
  SlotWord word() const { return has_slot_ ? probe_.word : SlotWord{}; }
  bool is_live() const { return has_slot_ && !probe_.word.is_tombstone(); }
  RecordView record() const { return probe_.record.view(); }
  std::uint64_t version() const { return has_slot_ ? record().header().version() : kAbsent; }
  LockState lock_state() const { return word().lock_state(); }

  /// The record's own bit cannot vouch for a state that its slot may have got afterwards.
  bool is_replicated() const {
    return has_slot_ && record().header().is_replicated() && lock_state() <= LockState::kPending;
  }
  bool has_expired() const {
    return word().expires() && context_.clock().has_passed(record().expiry());
  }

  bool is_replaceable(const Expected& expected) const {
    return version() == expected.version && lock_state() == expected.lock_state &&
           !word().is_tombstone() && !has_expired();
  }

  /// Changes only what this step shows of a lock record.
  void assume_aborted() { probe_.word = probe_.word.as_lock(LockState::kAborted); }

  // Each returns whether it has made its change. If not, call `prepare_retry` and read again.
  bool put(const RecordContents& contents);
  /// `room` must have been valid at some time since `read`.
  bool put_in(Reservation& room, const RecordContents& contents);
  bool put_tombstone();
  bool mark_lock(LockState state);
  bool remove();

  /// Marks the record as being on every copy, unless its slot is frozen. It does not wait: a reader
  /// that finds no mark only replicates the key again.
  void mark_replicated();

  /// As `WriteStep::prepare_retry`, and also waits for a snapshot's gate to open. Call it after a
  /// successful change too. The fiber must hold no pin on any node.
  void prepare_retry(Reserve reserve = Reserve::kKeep);

  using WriteStep::needs_memory;
  using WriteStep::unpin;

  void set_turn(CommitTurn* turn) { draft_.set_turn(turn); }

 private:
  bool may_change();

  bool is_gated_ = false;
  bool has_emptied_ = false;
};

}  // namespace pippin::kv::cluster
