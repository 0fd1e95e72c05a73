#pragma once

#include <deque>

#include "kv/gc/evictor.h"
#include "kv/gc/sweeper.h"
#include "kv/sync/policy.h"
#include "kv/txn/locker.h"

namespace pippin::kv {

/// The `Locker` for a single memory node. It owns the descriptor of one attempt of a transaction,
/// and the intents on the keys that the attempt holds. A garbage collection may invalidate their
/// memory, and the attempt then fails.
class IntentLocker : public Locker {
 public:
  /// `evictor` is null unless the store evicts.
  IntentLocker(Context& context, Policy& policy, Sweeper& sweeper, Evictor* evictor,
               std::chrono::milliseconds timeout);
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
    std::uint64_t old_version = kAbsent;
    std::uint64_t next_version = kAbsent;
  };

  /// Whether a garbage collection has invalidated this core's memory since the descriptor was
  /// written.
  bool has_lost_memory() const { return descriptor_ && invalidations_ != heap_.invalidations(); }

  void make_descriptor();
  void let_go();

  /// Replaces each intent with the key's new or old word, and adds the keys that end up absent to
  /// `emptied`. Returns true if no intent of the attempt can be left in any slot.
  bool replace_intents(std::vector<const Held*>& emptied);

  Context& context_;
  Policy& policy_;
  Sweeper& sweeper_;
  Evictor* evictor_;
  Heap& heap_;
  std::uint64_t collections_ = heap_.throttle().urgent_collections();
  Expiry any_expiry_ = 0;
  std::vector<std::unique_ptr<Turn>> turns_;
  std::uint32_t timeout_ms_;
  sched::LocalMutex making_descriptor_;
  Chunk descriptor_;
  Chunk list_;
  std::uint64_t invalidations_ = 0;
  std::uint64_t status_ = Intent::kPending;
  std::deque<Held> held_;  // An entry whose `intent` has no slot is a key that is not held.
};

}  // namespace pippin::kv
