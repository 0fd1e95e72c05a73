#pragma once

#include <deque>

#include "kv/sync/attempt.h"

namespace pippin::kv {

/// What one run of a transaction has on the memory node: its descriptor, and its intents on the
/// keys that it holds. Calls park, and need no `Pin`.
///
/// Whatever goes wrong, the run can only fail to commit: another may abort it, and a collection may
/// take its memory away.
class Locker {
 public:
  /// A key's record, as far as a transaction needs it.
  struct Seen {
    std::uint64_t version = kAbsent;
    std::string value{};
    Expiry expiry = 0;
  };

  /// What a key that is held is to become.
  struct Change {
    std::uint32_t number;  ///< As `hold` gave it.
    std::optional<RecordContents> contents;
  };

  Locker(const Workplace& place, std::chrono::milliseconds patience);

  /// Aborts, unless it has committed, and lets go of every key.
  ~Locker();

  /// Puts an intent on the key, whose text must outlive the locker. Returns its number, or none if
  /// it has given way, the key has not the `expected` version, or the run is lost. Fills `seen`, if
  /// there is one. Several fibers may call it at once, each for another key.
  std::optional<std::uint32_t> hold(const Key& key, Finder::Manner manner,
                                    std::optional<std::uint64_t> expected, Seen* seen);

  /// Makes the changes, and keeps the other keys as they are. Returns false if the run was lost.
  bool commit(std::span<const Change> changes);

  /// Whether a collection has taken its memory.
  bool is_dispossessed() const { return descriptor_ && purges_ != heap_.purges(); }

 private:
  struct Held {
    Key key;
    Sighting intent;
    std::uint64_t generation = 0;
    SlotWord old;
    SlotWord next;
  };

  void make_descriptor();
  void let_go();

  /// Returns whether no intent of the run is left anywhere.
  bool swing_slots(std::vector<const Held*>& emptied);

  const Workplace& place_;
  Heap& heap_;
  std::uint32_t patience_ms_;
  sched::Turnstile making_descriptor_;
  Chunk descriptor_;
  Chunk list_;
  std::uint64_t purges_ = 0;
  std::uint64_t status_ = Intent::kPending;
  std::deque<Held> held_;  // One whose intent has no slot is not held.
};

}  // namespace pippin::kv
