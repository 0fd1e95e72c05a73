#pragma once

#include <deque>

#include "kv/gc/evictor.h"
#include "kv/gc/sweeper.h"
#include "kv/txn/locker.h"
#include "kv/txn/turns.h"

namespace pippin::kv {

/// The `Locker` for a single memory node. It owns the descriptor of one attempt of a transaction,
/// and the intents on the keys that the attempt holds. A garbage collection may invalidate their
/// memory, and the attempt then fails.
class IntentLocker : public Locker {
 public:
  /// The parts of a client that a transaction works with.
  struct Parts {
    Context& context;
    Policy& policy;
    TurnGate& gate;
    CommitStamps& stamps;
    Sweeper& sweeper;
    Evictor* evictor;  ///< Null unless the store evicts.
  };

  IntentLocker(const Parts& parts, std::chrono::milliseconds timeout);
  ~IntentLocker() override;

  Seen look(std::string_view text, OnConflict on_conflict) override;
  bool is_unchanged(std::string_view text, const Seen& seen) override;
  bool is_in_place(const Seen& seen) override;
  std::optional<Seen> look_back(std::string_view text, const StampEntry& entry) override {
    return read_replaced(context_.connection, context_.key_of(text), entry);
  }
  bool hold(std::string_view text, OnConflict on_conflict, const Seen* expected,
            Seen* seen) override;
  bool commit(std::optional<CommitStamps::Stamp> stamp) override;
  CommitStamps* stamps() override { return &stamps_; }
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
  bool place_intent(WriteStep& step, std::uint32_t number, std::uint64_t version);
  void let_go();

  /// Replaces each intent with the key's new or old word, and adds the keys that end up absent to
  /// `emptied`. Returns true if no intent of the attempt can be left in any slot.
  bool replace_intents(std::vector<const Held*>& emptied);

  Context& context_;
  Policy& policy_;
  CommitStamps& stamps_;
  Sweeper& sweeper_;
  Evictor* evictor_;
  Heap& heap_;
  std::uint64_t collections_ = heap_.throttle().urgent_collections();
  Expiry any_expiry_ = 0;
  Turns turns_;
  std::uint32_t timeout_ms_;
  sched::LocalMutex making_descriptor_;
  Chunk descriptor_;
  Chunk list_;
  std::uint64_t invalidations_ = 0;
  std::uint64_t status_ = Intent::kPending;
  std::deque<Held> held_;  // An entry whose `intent` has no slot is a key that is not held.
};

}  // namespace pippin::kv
