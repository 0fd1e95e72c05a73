#pragma once

#include <pippin/sched/future.h>

#include "runtime/poller.h"
#include "runtime/service.h"
#include "sched/inbox.h"

namespace pippin::runtime {

/// Lets other threads run a function on a core, between two turns of its loop.
class Visits final : public Service {
 public:
  explicit Visits(Poller& poller) : poller_{poller} {}

  /// Any thread may call this. `fn` is called from the loop, and must not park. Returns the future
  /// of its result. A stalled core may never answer, so wait with a deadline.
  template <class Fn>
  auto make(Fn fn) {
    return sched::hand_over(std::move(fn), [this](std::unique_ptr<sched::Task> task) {
      inbox_.post(std::move(task));
      poller_.wake();
    });
  }

  bool poll() noexcept override {
    if (!inbox_.has_mail()) [[likely]]
      return false;
    inbox_.drain([](const std::unique_ptr<sched::Task>& task) { task->run(); });
    return true;
  }

  bool prepare_to_sleep() noexcept override { return !inbox_.has_mail(); }

 private:
  Poller& poller_;
  sched::Inbox<std::unique_ptr<sched::Task>> inbox_;
};

}  // namespace pippin::runtime
