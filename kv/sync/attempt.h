#pragma once

#include <optional>

#include "kv/access/write_batch.h"
#include "kv/access/write_step.h"

namespace pippin::kv {

/// Where a slot was, as of a generation of the heap.
struct SlotHint {
  rdma::RemoteAddress slot;
  std::uint64_t generation = 0;
};

/// The tries at committing one batch: look up, apply, CAS. Every try is safe by itself, whatever
/// other clients do; a policy only chooses when to make one.
class Attempt {
 public:
  enum class Outcome {
    kLost,  ///< Another client came first, or the index had to grow. Nothing was changed.
    kAnswered,
    kOverwritten,  ///< Answered, and a blind overwrite of the key committed after the look-up
                   ///< began.
  };

  Attempt(Context& context, WriteBatch& batch)
      : context_{context}, batch_{batch}, step_{context, batch.key()} {}

  WriteBatch& batch() const { return batch_; }
  unsigned losses() const { return step_.failures(); }

  /// One try. Parks.
  Outcome run();

  /// Reads `slot` twice, about a round trip apart. If a blind overwrite of the key came between, a
  /// blind batch is absorbed without having written, and this returns true. Otherwise the next try
  /// goes on from what was read. Call before any try; any slot of the index will do. Parks.
  bool watch(SlotHint hint);

  /// The key's slot, if the batch was absorbed there.
  SlotHint absorbed_at() const {
    return absorbed_ ? SlotHint{step_.probe().slot, step_.generation()} : SlotHint{};
  }

  /// Tries until the leader is answered, and lets go. Under a lock one try is the rule, but others
  /// may have timed out, or have another policy.
  Outcome finish() {
    Outcome outcome = Outcome::kLost;
    while (outcome == Outcome::kLost) outcome = run();
    let_go();
    return outcome;
  }

  /// Forgets what was read, so that waiting does not hold up reclamation. Call before any wait.
  void let_go() {
    step_.unpin();
    knowledge_ = Knowledge::kNothing;
  }

 private:
  enum class Knowledge {
    kNothing,
    kWinnersWord,  ///< The probe's word is what a lost CAS found; it may be another key's.
    kPresent,
    kAbsent,
  };

  Part part_needed() const;
  ValueView state_found() const;
  bool look_up();
  void stamp_erasure() const;
  void read_winner();
  bool is_absorbed_by_winner();
  bool prepare_draft(const WriteBatch::Plan& plan);
  Outcome erase();
  Outcome fail(WriteStep::Result result);

  Context& context_;
  WriteBatch& batch_;
  Knowledge knowledge_ = Knowledge::kNothing;
  const Write* draft_author_ = nullptr;
  bool draft_is_blind_ = false;
  bool absorbed_ = false;
  WriteStep step_;
};

}  // namespace pippin::kv
