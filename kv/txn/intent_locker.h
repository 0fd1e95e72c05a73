#pragma once

#include <deque>

#include "kv/gc/evictor.h"
#include "kv/gc/sweeper.h"
#include "kv/sync/policy.h"
#include "kv/txn/locker.h"

namespace pippin::kv {

/// What one run of a transaction has on a single memory node: its descriptor, and its intents on
/// the keys that it holds. A collection may take its memory away, and the run is then lost.
class IntentLocker : public Locker {
 public:
  /// `evictor` is null unless the store evicts.
  IntentLocker(Context& context, Policy& policy, Sweeper& sweeper, Evictor* evictor,
               std::chrono::milliseconds patience);
  ~IntentLocker() override;

  std::optional<Seen> look(std::string_view text, Part part, OnConflict on_conflict) override;
  std::optional<std::uint32_t> hold(std::string_view text, OnConflict on_conflict,
                                    std::optional<std::uint64_t> expected, Seen* seen) override;
  bool commit(std::span<const Change> changes) override;
  void take_turns(std::span<const std::string_view> texts) override;
  void note_conflict(std::string_view text) override {
    policy_.note_conflict(context_.key_of(text));
  }
  bool ran_short() const override {
    return has_lost_memory() && collections_ != heap_.throttle().urgent_collections();
  }

 private:
  struct Held {
    Key key;
    SlotSnapshot intent;
    std::uint64_t generation = 0;
    SlotWord old;
    SlotWord next;
  };

  /// Whether a collection has taken its memory.
  bool has_lost_memory() const { return descriptor_ && invalidations_ != heap_.invalidations(); }

  void make_descriptor();
  void let_go();

  /// Returns whether no intent of the run is left anywhere.
  bool replace_intents(std::vector<const Held*>& emptied);

  Context& context_;
  Policy& policy_;
  Sweeper& sweeper_;
  Evictor* evictor_;
  Heap& heap_;
  std::uint64_t collections_ = heap_.throttle().urgent_collections();
  Expiry any_expiry_ = 0;
  std::vector<std::unique_ptr<Turn>> turns_;
  std::uint32_t patience_ms_;
  sched::LocalMutex making_descriptor_;
  Chunk descriptor_;
  Chunk list_;
  std::uint64_t invalidations_ = 0;
  std::uint64_t status_ = Intent::kPending;
  std::deque<Held> held_;  // One whose intent has no slot is not held.
};

}  // namespace pippin::kv
