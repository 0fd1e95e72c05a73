#pragma once

#include <array>

#include "kv/access/write.h"
#include "sched/scheduler.h"

namespace pippin::kv {

/// Combining within a core: while one fiber writes a key, the core's other writers of that key wait
/// for it to make their writes with its own.
class Combiner {
 public:
  /// A key that some fiber of the core is writing.
  struct KeyEntry {
    std::uint64_t tag = 0;
    Write* waiting = nullptr;
  };

  /// Unless it is `enabled`, every fiber writes alone.
  explicit Combiner(bool enabled) : enabled_{enabled} {}

  /// A fiber's stay at its key's desk.
  class Visit {
   public:
    /// Parks until another fiber has answered `write`, or it is this one's turn to lead.
    [[gnu::always_inline]] Visit(Combiner& combiner, sched::Scheduler& scheduler, Write& write)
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
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

    /// Passes the lead on.
    [[gnu::always_inline]] ~Visit() {
      if (led_ == nullptr) return;
      if (Write* const heir = led_->waiting) {
        led_->waiting = heir->next;
        scheduler_.unpark_boosted(*std::exchange(heir->fiber, nullptr));
      } else {
        led_->tag = 0;
      }
    }

    /// Where followers gather. Null if another key has the desk, and the fiber writes alone.
    Write** waiting() const { return led_ != nullptr ? &led_->waiting : nullptr; }

   private:
    /// Returns whether the fiber now leads.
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
