#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <pippin/sched/time.h>

// A program's own metrics, served beside Pippin's. Create a metric anywhere, even as a global, and
// use it from any fiber: each core counts by itself, with no atomic instruction, under the label
// `core`. Two metrics with the same name and labels are the same series. A process has up to
// 100,000 series.
//
// A constructor throws `Errc::kInvalidArgument` for a name that Prometheus refuses, that starts
// with `pippin_`, or that has another type or other bounds already; and for the labels `core` and
// `le`.
namespace pippin::metrics {

using Labels = std::vector<std::pair<std::string, std::string>>;

class Counter {
 public:
  Counter(const std::string& name, const std::string& help, Labels labels = {});

  /// `amount` must not be negative.
  void add(double amount = 1) const;

 private:
  std::size_t series_;
};

class Gauge {
 public:
  Gauge(const std::string& name, const std::string& help, Labels labels = {});

  void set(double value) const;
  void add(double amount) const;

 private:
  std::size_t series_;
};

class Histogram {
 public:
  /// `bounds` are the upper ends of up to 256 buckets, rising. With none, they suit latencies: 1, 2
  /// and 5 times each power of ten from a microsecond to five seconds.
  Histogram(const std::string& name, const std::string& help, Labels labels = {},
            std::vector<double> bounds = {});

  void observe(double value) const;

  /// In seconds.
  void observe(Duration duration) const {
    observe(std::chrono::duration<double>{duration}.count());
  }

 private:
  std::size_t series_;
};

}  // namespace pippin::metrics
