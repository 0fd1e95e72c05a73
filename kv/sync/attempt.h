#pragma once

#include <optional>

#include "kv/finder.h"
#include "kv/index/writing.h"
#include "kv/sync/write_batch.h"

namespace pippin::kv {

/// The parts of a core's store that its writers work with.
struct Workplace {
  rdma::Connection& connection;
  Heap& heap;
  Index& index;
  Finder& finder;
  Statistics& counters;
  std::uint16_t store = 0;  ///< Tells it from the others of its memory node. Never 0.

  /// Whether a blind write that loses to a blind overwrite is finished, rather than retried.
  bool absorbs = false;
};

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

  Attempt(const Workplace& place, WriteBatch& batch)
      : place_{place},
        batch_{batch},
        probe_{place.connection},
        draft_{place.connection, place.heap} {}

  WriteBatch& batch() const { return batch_; }
  unsigned losses() const { return losses_; }

  /// One try. Parks.
  Outcome run();

  /// Reads `slot` twice, about a round trip apart. If a blind overwrite of the key came between, a
  /// blind batch is absorbed without having written, and this returns true. Otherwise the next try
  /// goes on from what was read. Call before any try; any slot of the index will do. Parks.
  bool watch(SlotHint hint);

  /// The key's slot, if the batch was absorbed there.
  SlotHint absorbed_at() const {
    return absorbed_ ? SlotHint{probe_.slot, generation_} : SlotHint{};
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
    pin_.reset();
    knowledge_ = Knowledge::kNothing;
  }

 private:
  enum class Knowledge {
    kNothing,
    kWinnersWord,  ///< `probe_.word` is what a lost CAS found; it may be another key's.
    kPresent,
    kAbsent,
  };

  Part part_needed() const;
  Holding state_found() const;
  void look_up();
  void stamp_erasure() const;
  void read_winner();
  bool is_absorbed_by_winner();
  bool prepare_draft(const WriteBatch::Plan& plan);
  Outcome link();
  Outcome replace(bool erase);
  Outcome lose();
  Outcome make_way();

  const Workplace& place_;
  WriteBatch& batch_;
  std::optional<Heap::Pin> pin_;
  Knowledge knowledge_ = Knowledge::kNothing;
  unsigned losses_ = 0;
  std::uint64_t generation_ = 0;  // Of the heap, before the look-up.
  const Write* draft_author_ = nullptr;
  bool draft_is_blind_ = false;
  bool absorbed_ = false;
  Probe probe_;
  Draft draft_;
  WayMaker way_maker_;
};

}  // namespace pippin::kv
