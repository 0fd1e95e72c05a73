#pragma once

#include <optional>

#include "kv/access/write_batch.h"
#include "kv/access/write_step.h"

namespace pippin::kv {

/// The address of a slot, and the value of `Reclaimer::generation()` under which it is valid.
struct SlotHint {
  rdma::RemoteAddress slot;
  std::uint64_t generation = 0;
};

/// What the holder of a key's lock tells the next holder of its commit, to spare it the look-up.
struct CommitHint {
  struct Location {
    SlotSnapshot slot;
    /// An epoch that the store had reached before the commit. The record is retired only later, so
    /// a pin of this epoch or an earlier one keeps its chunk from being reused.
    Epochs::Epoch epoch = 0;
    Epochs::Epoch next_epoch = 0;  ///< One that it had reached before the hint was sent.
  };

  Location location;
  Bytes record;  ///< Empty if it is too large to send.
};

/// Commits one `WriteBatch` in one or more tries. A try looks the key up, applies the writes, and
/// commits by CAS. Every try is safe by itself, whatever other clients do; a `Policy` only chooses
/// when to make the next try.
class Attempt {
 public:
  enum class Outcome {
    kLost,  ///< Another client came first, or the index had to grow. Nothing was changed.
    kAnswered,
    /// Answered, and a blind overwrite of the key committed after the look-up began.
    kOverwritten,
  };

  enum class Waits : std::uint8_t {
    kAsNeeded,
    kNever,  ///< A try that would wait for memory or for another client counts as lost.
  };

  Attempt(Context& context, WriteBatch& batch, Waits waits = Waits::kAsNeeded)
      : context_{context}, batch_{batch}, waits_{waits}, step_{context, batch.key()} {}

  WriteBatch& batch() const { return batch_; }
  unsigned losses() const { return step_.failures(); }

  /// Makes one try. Parks.
  Outcome run();

  /// Reads the hinted slot twice, about a round trip apart. If a blind overwrite of the key
  /// committed between the two reads, a blind batch is absorbed without having written, and this
  /// returns true. Otherwise the next try starts from what was read. Call it before the first try.
  /// The hint may name any slot of the index, even another key's. Parks.
  bool watch(SlotHint hint);

  /// Makes the next try start from another client's commit, if there is one and the core's epoch
  /// protects its record. Only a CAS that wins answers the batch from it. Returns the core's epoch.
  /// Parks.
  Epochs::Epoch start_from(const std::optional<CommitHint>& hint);

  /// The plain record that the batch has committed, if any. The caller fills in the epochs.
  std::optional<CommitHint> own_commit() const;

  /// The key's slot, if the batch was absorbed there.
  SlotHint absorbed_at() const {
    return absorbed_ ? SlotHint{step_.probe().slot, step_.generation()} : SlotHint{};
  }

  /// Tries until the batch's leader is answered, and then calls `let_go`. Under a lock the first
  /// try usually wins, but it can lose to a writer that has timed out on the lock or uses another
  /// policy.
  Outcome finish() {
    Outcome outcome = Outcome::kLost;
    while (outcome == Outcome::kLost) outcome = run();
    let_go();
    return outcome;
  }

  /// Releases the `Pin` and forgets what was read, so that waiting does not hold up reclamation.
  /// Call it before any wait.
  void let_go() {
    step_.unpin();
    knowledge_ = Knowledge::kNothing;
  }

 private:
  enum class Knowledge {
    kNothing,
    kWinnersWord,  ///< The probe has the word that a lost CAS found, maybe another key's.
    kHinted,       ///< The probe has a word and a record that may be older than the batch.
    kPresent,
    kAbsent,
  };

  Part part_needed() const;
  ValueView state_found() const;
  bool look_up();
  bool guess();
  void adopt_winner();
  void stamp_erasure() const;
  void read_winner();
  bool is_absorbed_by_winner();
  bool prepare_draft(const WriteBatch::Plan& plan);
  void finish_erase();
  Outcome fail(WriteStep::Result result);

  Context& context_;
  WriteBatch& batch_;
  Waits waits_;
  Knowledge knowledge_ = Knowledge::kNothing;
  const Write* draft_author_ = nullptr;
  bool draft_is_blind_ = false;
  bool absorbed_ = false;
  bool has_set_ = false;  // The batch has committed its draft.
  WriteStep step_;
};

}  // namespace pippin::kv
