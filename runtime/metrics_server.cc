#include "runtime/metrics_server.h"

#include <condition_variable>
#include <limits>
#include <mutex>

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include "base/fail.h"
#include "runtime/log.h"
#include "runtime/metrics.h"

namespace pippin::runtime {
namespace {

/// Hands a core's counters to the thread that scrapes.
class Reporter final : public Service {
 public:
  explicit Reporter(Core& core) : core_{core} {}

  void request() {
    requested_ = true;
    core_.poller().wake();
  }

  Metrics await(std::chrono::steady_clock::time_point deadline) {
    std::unique_lock lock{mutex_};
    answered_.wait_until(lock, deadline, [this] { return !requested_; });
    return latest_;
  }

  bool poll() noexcept override {
    if (!requested_.load(std::memory_order_relaxed)) [[likely]]
      return false;
    Metrics metrics = core_.collect_metrics();
    const std::scoped_lock lock{mutex_};
    std::swap(latest_, metrics);
    requested_ = false;
    answered_.notify_all();
    return true;
  }

  bool prepare_to_sleep() noexcept override { return !requested_; }

 private:
  Core& core_;
  std::atomic<bool> requested_ = false;
  std::mutex mutex_;
  std::condition_variable answered_;
  Metrics latest_;
};

prometheus::MetricType type_of(Metrics::Kind kind) {
  switch (kind) {
    case Metrics::Kind::kCounter: return prometheus::MetricType::Counter;
    case Metrics::Kind::kGauge: return prometheus::MetricType::Gauge;
    case Metrics::Kind::kHistogram: break;
  }
  return prometheus::MetricType::Histogram;
}

/// Fills in the series as each kind of metric; its family's type decides which is written.
prometheus::ClientMetric convert(std::size_t core, const Metrics::Labels& labels,
                                 const Metrics::Series& series) {
  prometheus::ClientMetric metric;
  metric.label.push_back({"core", std::to_string(core)});
  for (const auto& [name, value] : labels) metric.label.push_back({name, value});
  metric.counter.value = metric.gauge.value = metric.histogram.sample_sum = series.value;
  metric.histogram.sample_count = series.count;
  for (const auto& [bound, count] : series.count_up_to) {
    metric.histogram.bucket.push_back({count, bound});
  }
  metric.histogram.bucket.push_back({series.count, std::numeric_limits<double>::infinity()});
  return metric;
}

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(Runtime& runtime) {
    for (unsigned index = 0; index < runtime.core_count(); ++index) {
      reporters_.push_back(&runtime.core(index).start<Reporter>(runtime.core(index)));
    }
  }

  std::vector<prometheus::MetricFamily> Collect() const override {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{1};
    for (Reporter* const reporter : reporters_) reporter->request();

    std::map<std::string, prometheus::MetricFamily> merged;
    for (std::size_t core = 0; core < reporters_.size(); ++core) {
      const Metrics metrics = reporters_[core]->await(deadline);
      for (const auto& [name, family] : metrics.families()) {
        const prometheus::MetricFamily empty{name, family.help, type_of(family.kind), {}};
        auto& all = merged.try_emplace(name, empty).first->second.metric;
        for (const auto& [labels, series] : family.series) {
          all.push_back(convert(core, labels, series));
        }
      }
    }
    std::vector<prometheus::MetricFamily> families;
    families.reserve(merged.size());
    for (auto& entry : merged) families.push_back(std::move(entry.second));
    return families;
  }

 private:
  std::vector<Reporter*> reporters_;
};

}  // namespace

MetricsServer::MetricsServer(Runtime& runtime, const HostPort& address)
    : collector_{std::make_shared<Collector>(runtime)} {
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(address.to_string());
  } catch (const std::exception&) {
    fail(Errc::kUnavailable,
         "cannot serve metrics on {}: the port is in use or reserved, or the address is not this "
         "machine's; give --metrics (Options::metrics) another",
         address.to_string());
  }
  exposer_->RegisterCollectable(collector_);
  if (address.port == 0) {
    log("metrics are at http://{}/metrics", HostPort{address.host, port()}.to_string());
  }
}

MetricsServer::~MetricsServer() = default;

std::uint16_t MetricsServer::port() const {
  return static_cast<std::uint16_t>(exposer_->GetListeningPorts().front());
}

}  // namespace pippin::runtime
