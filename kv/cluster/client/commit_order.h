#pragma once

#include <algorithm>
#include <vector>

#include <pippin/function_ref.h>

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

    bool await() override {
      if (!wait_until([this] { return !may_come() || order_.next_ == number_; }))
        order_.end_at(number_);
      return may_come();
    }

    // The writes replicate together after the last commit. Their verbs then share doorbells, and do
    // not delay the commits.
    void pass() override {
      ++order_.next_;
      order_.is_over() ? order_.wake_committed() : order_.wake(order_.next_);
      wait_until([this] { return order_.is_over(); });
    }

    /// Counts the write as done although its commit may not have been made, and ends the order.
    void end_in_doubt() {
      if (order_.next_ != number_) return;
      order_.end_at(++order_.next_);
      order_.wake_committed();
    }

   private:
    // A waiting write holds pins and a `MapGuard`, which another write may be waiting for. So it
    // gives up, and returns false, when no write has committed for a while.
    bool wait_until(FunctionRef<bool()> is_met) {
      constexpr Duration kLongestStandstill = std::chrono::milliseconds{10};
      sched::Scheduler& scheduler = order_.scheduler_;
      order_.waiting_[number_] = &scheduler.current();
      for (bool is_moving = true; is_moving && !is_met();) {
        const std::size_t before = order_.next_;
        is_moving = scheduler.park_until(scheduler.now() + kLongestStandstill) !=
                        sched::Woken::kByDeadline ||
                    order_.next_ != before;
      }
      order_.waiting_[number_] = nullptr;
      return is_met();
    }

    CommitOrder& order_;
    std::size_t number_;
  };

  std::size_t count_done() const { return next_; }

 private:
  void wake(std::size_t number) {
    if (waiting_[number] != nullptr) scheduler_.unpark_boosted(*waiting_[number]);
  }

  bool is_over() const { return next_ >= end_; }

  void wake_committed() {
    for (std::size_t number = 0; number < next_; ++number) wake(number);
  }

  void end_at(std::size_t number) {
    if (end_ <= number) return;
    while (end_ > number) wake(--end_);
    if (is_over()) wake_committed();
  }

  sched::Scheduler& scheduler_;
  std::vector<sched::FiberState*> waiting_;
  std::size_t next_ = 0;
  std::size_t end_;  // The writes from here on do not commit.
};

}  // namespace pippin::kv::cluster
