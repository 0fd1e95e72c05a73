#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <pippin/histogram.h>

namespace pippin::runtime {

/// A copy of one core's counters, made for a scrape. Values with the same name and labels add up,
/// so two stores on a core make one series.
class Metrics {
 public:
  enum class Kind { kCounter, kGauge, kHistogram };

  using Labels = std::vector<std::pair<std::string, std::string>>;

  struct Name {
    std::string_view name;
    std::string_view help;
  };

  struct Series {
    double value = 0;  ///< For a histogram, the sum.
    std::uint64_t count = 0;
    std::map<double, std::uint64_t> count_up_to;
  };

  struct Family {
    Kind kind{};
    std::string help;
    std::map<Labels, Series> series;
  };

  template <class Number>
  void counter(Name name, Number value, Labels labels = {}) {
    find(Kind::kCounter, name, std::move(labels)).value += static_cast<double>(value);
  }

  template <class Number>
  void gauge(Name name, Number value, Labels labels = {}) {
    find(Kind::kGauge, name, std::move(labels)).value += static_cast<double>(value);
  }

  /// A histogram of nanoseconds, reported in seconds.
  void latencies(Name name, const Histogram& nanoseconds, Labels labels = {});

  /// A histogram of small counts, with a bucket per power of two.
  void sizes(Name name, const Histogram& sizes, Labels labels = {});

  /// Adds the counters and histograms of `other`, but not its gauges.
  void add_counts_of(const Metrics& other);

  /// Records a reason why the process is not ready to serve, which `/readyz` reports.
  void report_not_ready(std::string why) { hindrances_.insert(std::move(why)); }
  const std::set<std::string>& hindrances() const { return hindrances_; }

  const std::map<std::string, Family>& families() const { return families_; }

  /// The series, which starts at 0 if it is new.
  Series& find(Kind kind, Name name, Labels labels);

 private:
  std::map<std::string, Family> families_;
  std::set<std::string> hindrances_;
};

/// The bucket bounds of every latency histogram, in nanoseconds.
std::vector<std::uint64_t> latency_bounds();

}  // namespace pippin::runtime
