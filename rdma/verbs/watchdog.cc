#include "rdma/verbs/watchdog.h"

#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>

#include "rdma/verbs/ibv/owned.h"

namespace pippin::rdma::verbs {

using namespace std::chrono_literals;

Watchdog::Watchdog(runtime::Core& core, Duration timeout)
    : core_{core},
      timeout_{timeout},
      alarm_{::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)},
      watch_{core.poller(), alarm_.get(), POLLIN, runtime::Urgency::kOnlyAsleep, [this] {
               std::uint64_t rings = 0;
               if (::read(alarm_.get(), &rings, sizeof rings) > 0) alarm_is_set_ = false;
             }} {
  if (!alarm_) fail_to("create a timer", errno);
}

void Watchdog::prepare_to_sleep() noexcept {
  note_stall();
  if (std::exchange(alarm_is_set_, true)) return;
  // 0 would disarm the timer.
  const Duration left = std::max(deadline_ - core_.now(), Duration{1});
  const itimerspec once{.it_interval = {}, .it_value = {left / 1s, (left % 1s).count()}};
  ::timerfd_settime(alarm_.get(), 0, &once, nullptr);
}

}  // namespace pippin::rdma::verbs
