#include "runtime/metrics_server.h"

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

prometheus::MetricType type_of(Metrics::Kind kind) {
  switch (kind) {
    case Metrics::Kind::kCounter: return prometheus::MetricType::Counter;
    case Metrics::Kind::kGauge: return prometheus::MetricType::Gauge;
    case Metrics::Kind::kHistogram: break;
  }
  return prometheus::MetricType::Histogram;
}

/// prometheus-cpp escapes the values of labels, but not this.
std::string escape_help(std::string_view help) {
  std::string escaped;
  for (const char letter : help) {
    if (letter == '\\' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return escaped;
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
  explicit Collector(Runtime& runtime) : runtime_{runtime}, cores_(runtime.core_count()) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const std::scoped_lock one_scrape{mutex_};
    ask_cores();
    std::map<std::string, prometheus::MetricFamily> merged;
    for (std::size_t core = 0; core < cores_.size(); ++core) {
      for (const auto& [name, family] : cores_[core].latest.families()) {
        const prometheus::MetricFamily empty{
            name, escape_help(family.help), type_of(family.kind), {}};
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
  struct Source {
    std::optional<Future<Metrics>> asked;
    Metrics latest;
  };

  void ask_cores() const {
    for (unsigned index = 0; index < cores_.size(); ++index) {
      Core& core = runtime_.core(index);
      std::optional<Future<Metrics>>& asked = cores_[index].asked;
      if (asked && !asked->wait_for(Duration::zero())) continue;  // It is still held up.
      asked = core.visits().make([&core] { return core.collect_metrics(); });
    }
    const Deadline deadline{std::chrono::seconds{1}};
    for (auto& [asked, latest] : cores_) {
      if (asked->wait_until(deadline)) latest = std::exchange(asked, std::nullopt)->get();
    }
  }

  Runtime& runtime_;
  mutable std::mutex mutex_;
  mutable std::vector<Source> cores_;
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
