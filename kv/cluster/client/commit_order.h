#pragma once

#include <algorithm>
#include <vector>

#include "kv/heap/draft.h"

namespace pippin::kv::cluster {

/// Lets the writes of one pipeline, each on a fiber of its own, commit one after another. Their
/// look-ups and their replication overlap. Once a write gives up its turn, no later write commits.
class CommitOrder {
 public:
  CommitOrder(sched::Scheduler& scheduler, std::size_t count)
      : scheduler_{scheduler}, waiting_(count), end_{count} {}

  /// Destroying a turn that was not passed on gives it up.
  class Turn final : public CommitTurn {
   public:
    Turn(CommitOrder& order, std::size_t number) : order_{order}, number_{number} {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() override {
      if (order_.next_ <= number_) order_.end_at(number_);
    }

    bool may_come() const { return number_ < order_.end_; }

    // A waiting write holds pins and a `MapGuard`, which an earlier write may be waiting for. So it
    // gives up when no write has committed for a while.
    bool await() override {
      constexpr Duration kLongestStandstill = std::chrono::milliseconds{10};
      sched::Scheduler& scheduler = order_.scheduler_;
      order_.waiting_[number_] = &scheduler.current();
      while (may_come() && order_.next_ != number_) {
        const std::size_t before = order_.next_;
        if (scheduler.park_until(scheduler.now() + kLongestStandstill) ==
                sched::Woken::kByDeadline &&
            order_.next_ == before)
          order_.end_at(number_);
      }
      order_.waiting_[number_] = nullptr;
      return may_come();
    }

    void pass() override {
      if (++order_.next_ != order_.waiting_.size()) order_.wake(order_.next_);
    }

    /// Counts the write as done although its commit may not have been made, and ends the order.
    void end_in_doubt() {
      if (order_.next_ != number_) return;
      order_.end_at(++order_.next_);
    }

   private:
    CommitOrder& order_;
    std::size_t number_;
  };

  std::size_t count_done() const { return next_; }

 private:
  void wake(std::size_t number) {
    if (waiting_[number] != nullptr) scheduler_.unpark_boosted(*waiting_[number]);
  }

  void end_at(std::size_t number) {
    while (end_ > number) wake(--end_);
  }

  sched::Scheduler& scheduler_;
  std::vector<sched::FiberState*> waiting_;
  std::size_t next_ = 0;
  std::size_t end_;  // The writes from here on do not commit.
};

}  // namespace pippin::kv::cluster
