#pragma once

#include <array>
#include <csignal>
#include <thread>

#include "runtime/runtime.h"

namespace pippin::runtime {

/// While it exists, the first SIGINT or SIGTERM aborts the runtime. A second one kills the process,
/// which is the way out if a fiber never parks.
class StopOnSignal {
 public:
  explicit StopOnSignal(Runtime& runtime);
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;
  ~StopOnSignal();

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM};

  std::array<struct sigaction, kSignals.size()> earlier_{};
  std::thread listener_;
};

}  // namespace pippin::runtime
