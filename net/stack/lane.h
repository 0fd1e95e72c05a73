#pragma once

#include "net/stack/receiver.h"
#include "runtime/core.h"

namespace pippin::net::stack {

/// The stack on one core: a service with that core's queues and tables.
class Lane final : public runtime::Service {
 public:
  /// The calling core's. The first call starts the stack on every core, as `Options::udp` says;
  /// null if that says to use the kernel, or gives the stack another address. Parks.
  static Lane* here(Ip address = 0);

  /// Starts it on a device that is open already. Parks.
  static void start_everywhere(Settings settings, std::unique_ptr<Device> device);

  Lane(runtime::Core& core, Host& host);

  bool poll() noexcept override;
  bool prepare_to_sleep() noexcept override;
  void stop() noexcept override;
  bool may_wake_any_fiber() const override { return true; }
  void report(runtime::Metrics& metrics) const override;

  /// Parks, cancellably, until the work queues have room. False at the deadline.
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
