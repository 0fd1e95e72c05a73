#pragma once

#include <array>

#include "kv/access/write.h"
#include "sched/scheduler.h"

namespace pippin::kv {

/// Write combining within a core. While one fiber, the leader, writes a key, the core's other
/// writers of that key wait, and the leader commits their writes together with its own.
class Combiner {
 public:
  /// A key that some fiber of the core is writing.
  struct KeyEntry {
    std::uint64_t tag = 0;
    Write* waiting = nullptr;
  };

  /// If `enabled` is false, nothing is combined, and every fiber commits its own write.
  explicit Combiner(bool enabled) : enabled_{enabled} {}

  /// One fiber's use of its key's `KeyEntry`, as the leader or as a joiner.
  class Participation {
   public:
    /// Parks until another fiber has answered `write`, or until this fiber becomes the leader.
    [[gnu::always_inline]] Participation(Combiner& combiner, sched::Scheduler& scheduler,
                                         Write& write)
        : scheduler_{scheduler} {
      if (!combiner.enabled_) return;
      const std::uint64_t tag = write.key.hash | 1;
      KeyEntry& entry = combiner.entries_[(write.key.hash >> 16) % combiner.entries_.size()];
      if (entry.tag == 0) [[likely]] {
        entry.tag = tag;
      } else if (entry.tag != tag || !wait_at(entry, write)) {
        return;
      }
      led_ = &entry;
    }
    Participation(const Participation&) = delete;
    Participation& operator=(const Participation&) = delete;

    /// If this fiber leads, makes a waiting writer the next leader, or frees the entry.
    [[gnu::always_inline]] ~Participation() {
      if (led_ == nullptr) return;
      if (Write* const successor = led_->waiting) {
        led_->waiting = successor->next;
        scheduler_.unpark_boosted(*std::exchange(successor->fiber, nullptr));
      } else {
        led_->tag = 0;
      }
    }

    /// The list in which joiners leave their writes. Null if this fiber does not lead, for
    /// example because another key occupies the entry; an unanswered write is then made alone.
    Write** waiting() const { return led_ != nullptr ? &led_->waiting : nullptr; }

   private:
    /// Parks as a joiner. Returns true if the fiber has become the leader, and false if its write
    /// has been answered.
    [[gnu::noinline]] bool wait_at(KeyEntry& entry, Write& write) {
      write.fiber = &scheduler_.current();
      write.next = std::exchange(entry.waiting, &write);
      while (!write.answered && write.fiber != nullptr) scheduler_.park();
      return !write.answered;
    }

    sched::Scheduler& scheduler_;
    KeyEntry* led_ = nullptr;
  };

 private:
  bool enabled_;
  std::array<KeyEntry, 256> entries_{};
};

}  // namespace pippin::kv
