#pragma once

#include <deque>
#include <functional>
#include <map>

#include <pippin/error.h>

#include "runtime/metrics.h"
#include "sched/wait_list.h"

namespace pippin::runtime {

/// What the stages of any number of pipelines have done, by the stage's name.
class StageFigures {
 public:
  struct OfStage {
    std::uint64_t items = 0;
    Duration busy{};
    std::int64_t workers = 0;
    std::int64_t waiting = 0;
  };

  OfStage& of(std::string_view stage) { return stages_[stage]; }
  void report(Metrics& metrics) const;

 private:
  std::map<std::string_view, OfStage> stages_;
};

/// Passes items through stages, on fibers of one core, so that the stages overlap. Each stage
/// begins the items in order, and a stage with one worker also finishes them in order. If an item
/// is ready for a stage whose workers are all busy, the stage gains a worker, up to its limit.
///
/// If a stage throws on an item, the earlier items run to the end. That item and the later ones go
/// no further.
template <class Item>
class Pipeline {
 public:
  /// The sequence number of an item, from 1.
  using Ticket = std::uint64_t;

  struct Stage {
    std::string_view name;
    std::function<void(Item&)> work;
    unsigned most_workers = 1;
  };

  Pipeline(StageFigures& figures, std::vector<Stage> stages) {
    for (Stage& stage : stages) stations_.push_back({figures.of(stage.name), std::move(stage)});
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  /// Cancels the work, and parks until it has ended. No fiber may be in `await`.
  ~Pipeline() {
    abort(nullptr);
    if (!workers_.has_ended()) scheduler_.wait_for(workers_);
    for (const Slot& slot : slots_) {
      if (slot.is_waiting) --stations_[slot.stage].figures.waiting;
    }
  }

  /// Never parks. To bound the items, call `await(last() - bound)` first.
  Ticket push(Item item) {
    offer(slots_.emplace_back(Slot{std::move(item)}));
    return last();
  }

  Ticket last() const { return done_ + slots_.size(); }
  std::size_t size() const { return slots_.size(); }

  /// Parks, cancellably, until the item and all earlier items have passed the last stage. Throws
  /// the failure if one of them has failed.
  void await(Ticket ticket) {
    while (done_ < ticket) {
      if (failure_ && (ticket >= failed_ && done_ + 1 >= failed_)) std::rethrow_exception(failure_);
      waiting_.wait_cancellably();
    }
  }

  /// The failure that has stopped the pipeline. Null until the items before the failed item are
  /// done.
  std::exception_ptr failure() const { return done_ + 1 >= failed_ ? failure_ : nullptr; }

  /// Fails every unfinished item, and cancels the workers.
  void abort(std::exception_ptr failure) {
    fail_from(0, std::move(failure));
    scheduler_.cancel(workers_);
  }

 private:
  struct Slot {
    Item item;
    std::size_t stage = 0;
    bool is_waiting = false;
  };

  struct Station {
    StageFigures::OfStage& figures;
    Stage stage;
    Ticket next = 1;
    unsigned workers = 0;
  };

  void fail_from(Ticket ticket, std::exception_ptr failure) {
    if (ticket >= failed_) return;
    failed_ = ticket;
    failure_ = std::move(failure);
    waiting_.wake_all();
  }

  void offer(Slot& slot) {
    slot.is_waiting = true;
    ++stations_[slot.stage].figures.waiting;
    staff(slot.stage);
  }

  void staff(std::size_t stage) {
    Station& station = stations_[stage];
    while (station.workers < station.stage.most_workers && station.next <= last() &&
           station.next < failed_) {
      Slot& slot = slots_[station.next - done_ - 1];
      if (slot.stage != stage) return;
      try {
        scheduler_
            .spawn(workers_, {sched::Role::kService},
                   [this, &slot, ticket = station.next] { work_on(slot, ticket); })
            .set_name(station.stage.name);
      } catch (const Error&) {
        return fail_from(station.next, std::current_exception());
      }
      slot.is_waiting = false;
      --station.figures.waiting;
      ++station.next;
      ++station.workers;
      ++station.figures.workers;
    }
  }

  void work_on(Slot& slot, Ticket ticket) {
    const std::size_t stage = slot.stage;
    Station& station = stations_[stage];
    const Time started = scheduler_.now();
    try {
      if (ticket < failed_) station.stage.work(slot.item);
    } catch (...) {
      fail_from(ticket, std::current_exception());
    }
    station.figures.busy += scheduler_.now() - started;
    ++station.figures.items;
    --station.figures.workers;
    --station.workers;
    if (ticket < failed_ && ++slot.stage != stations_.size()) offer(slot);
    for (; !slots_.empty() && slots_.front().stage == stations_.size(); ++done_) {
      slots_.pop_front();
      waiting_.wake_all();
    }
    staff(stage);
  }

  sched::Scheduler& scheduler_ = sched::Scheduler::here();
  std::vector<Station> stations_;
  std::deque<Slot> slots_;
  Ticket done_ = 0;
  Ticket failed_ = UINT64_MAX;
  std::exception_ptr failure_;
  sched::WaitList waiting_{scheduler_};
  sched::FiberSet workers_;
};

/// Runs `work`, which computes or blocks, on a thread of the blocking pool, so that the workers of
/// a stage run in parallel. A simulation runs it in place.
void offload(FunctionRef<void()> work);

}  // namespace pippin::runtime
