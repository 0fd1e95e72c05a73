#pragma once

#include <pthread.h>

#include <ctime>
#include <optional>

#include "base/fail.h"

namespace pippin::bench {

/// Measures a server's CPU time, including time in the kernel.
class ServerClock {
 public:
  /// A clock with no server to measure: `seconds` returns nothing.
  ServerClock() = default;

  static ServerClock of_this_thread() {
    ServerClock clock;
    ::pthread_getcpuclockid(::pthread_self(), &clock.id_.emplace());
    return clock;
  }

  /// The clock of the process that `--server-pid` names. If `pid` is 0, `seconds` returns nothing.
  static ServerClock of_process(std::uint64_t pid) {
    ServerClock clock;
    if (pid == 0 || ::clock_getcpuclockid(static_cast<pid_t>(pid), &clock.id_.emplace()) == 0)
      return clock;
    fail(Errc::kInvalidArgument, "--server-pid: there is no process {}", pid);
  }

  std::optional<double> seconds() const {
    timespec time{};
    if (!id_ || ::clock_gettime(*id_, &time) != 0) return std::nullopt;
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  }

 private:
  std::optional<clockid_t> id_;
};

}  // namespace pippin::bench
