#pragma once

#include <pthread.h>

#include <ctime>
#include <optional>

#include "base/fail.h"

namespace pippin::bench {

/// Counts a server's time on a CPU, kernel included.
class ServerClock {
 public:
  /// One that cannot tell.
  ServerClock() = default;

  static ServerClock of_this_thread() {
    ServerClock clock;
    ::pthread_getcpuclockid(::pthread_self(), &clock.id_.emplace());
    return clock;
  }

  /// That of `--server-pid`, if it is not 0.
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
