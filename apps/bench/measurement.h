#pragma once

#include <cstdint>

#include <pippin/histogram.h>
#include <pippin/sched/time.h>

namespace pippin::bench {

struct Measurement {
  void record(Duration latency) { latencies.record(static_cast<std::uint64_t>(latency.count())); }
  double rate() const { return operations == 0 ? 0 : static_cast<double>(operations) / seconds; }
  double microseconds_at(double percent) const {
    return static_cast<double>(latencies.percentile(percent)) / 1e3;
  }

  /// Merges a measurement that ran concurrently with this one.
  Measurement& operator+=(const Measurement& other) {
    operations += other.operations;
    seconds = std::max(seconds, other.seconds);
    latencies += other.latencies;
    return *this;
  }

  std::uint64_t operations = 0;
  double seconds = 0;
  Histogram latencies;
};

inline double seconds_in(Duration duration) {
  return std::chrono::duration<double>{duration}.count();
}

/// Calls `operation` until `window` has passed, and times one call in `sample_every`.
template <class Operation>
Measurement repeat_for(Duration window, std::uint64_t sample_every, Operation operation) {
  Measurement result;
  const Time start = Clock::now();
  Time now = start;
  for (; now - start < window; result.operations += sample_every) {
    for (std::uint64_t i = 1; i < sample_every; ++i) operation();
    const Time before = Clock::now();
    operation();
    now = Clock::now();
    result.record(now - before);
  }
  result.seconds = seconds_in(now - start);
  return result;
}

/// Times the clients of one core, each of which repeats an operation. They warm up for a tenth of
/// the window, and are then measured for the whole window.
class Stopwatch {
 public:
  explicit Stopwatch(Duration window) : begin_{Clock::now() + window / 10}, end_{begin_ + window} {
    result_.seconds = seconds_in(window);
  }

  /// Each client calls this once. Counts the operations that end inside the window.
  template <class Operation>
  void repeat(Operation operation) {
    for (Time before = Clock::now(); before < end_;) {
      operation();
      const Time now = Clock::now();
      if (now >= begin_ && now < end_) {
        ++result_.operations;
        result_.record(now - before);
      }
      before = now;
    }
  }

  Time begin() const { return begin_; }
  Time end() const { return end_; }
  const Measurement& result() const { return result_; }

 private:
  Time begin_;
  Time end_;
  Measurement result_;
};

}  // namespace pippin::bench
