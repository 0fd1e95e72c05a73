#pragma once

#include "net/stack/receiver.h"
#include "runtime/core.h"

namespace pippin::net::stack {

/// The stack on one core: a service with that core's queues and tables.
class Lane final : public runtime::Service {
 public:
  /// The calling core's lane. The first call starts the stack on every core, as `Options::udp`
  /// says. Returns null instead if that option selects the kernel, or gives the stack an address
  /// other than a nonzero `address`. Parks.
  static Lane* here(Ip address = 0);

  /// Starts the stack on every core, with a device that is already open. Parks.
  static void start_everywhere(Settings settings, std::unique_ptr<Device> device);

  Lane(runtime::Core& core, Host& host);

  bool poll() noexcept override;
  bool prepare_to_sleep() noexcept override;
  void stop() noexcept override;
  bool may_wake_any_fiber() const override { return true; }
  void report(runtime::Metrics& metrics) const override;

  /// Parks, cancellably, until the work queues have space. Returns false at the deadline.
  bool await_room(Time deadline);

  Station station;
  Outlets outlets{station};
  Neighbours neighbours{station, outlets};
  Sender sender{station, neighbours};
  Receiver receiver{station, neighbours, sender};

 private:
  bool read_notes();
  void keep_time();

  sched::Scheduler& scheduler_;
  Time last_work_{};
  unsigned first_served_ = 0;
  bool is_stopping_ = false;
  sched::WaitQueue senders_;
  sched::FiberSet clock_;
};

}  // namespace pippin::net::stack
