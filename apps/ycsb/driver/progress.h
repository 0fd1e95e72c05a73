#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <pippin/sched/time.h>

#include "apps/ycsb/driver/driver.h"

namespace pippin::ycsb {

/// Shows the progress of a stage on standard error. With a `status_interval`, prints one line per
/// interval. Otherwise, on a terminal, redraws a single line and erases it at the end.
class Progress {
 public:
  Progress(const Driver& driver, Stage stage, std::optional<Duration> status_interval);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Shows the present state, if it is time to. May park.
  void update();

  /// Ends the status lines with the stage's totals.
  void finish(const Result& result) const;

 private:
  const Driver& driver_;
  std::string_view stage_;
  std::optional<Duration> status_interval_;
  bool redraws_;
  Time started_ = Clock::now();
  Time shown_at_ = started_;
  std::uint64_t shown_ = 0;
};

}  // namespace pippin::ycsb
