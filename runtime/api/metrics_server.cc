#include "runtime/api/metrics_server.h"

#include <civetweb.h>

#include <limits>
#include <mutex>

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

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

/// prometheus-cpp escapes the values of labels, but not the help text.
std::string escape_help(std::string_view help) {
  std::string escaped;
  for (const char letter : help) {
    if (letter == '\\' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return escaped;
}

/// Fills in the counter, gauge and histogram fields alike. The type of the metric family decides
/// which of them is written.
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

int respond(mg_connection* request, int status, const std::string& body) {
  const std::string head = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\n"
      "Connection: close\r\n\r\n",
      status, mg_get_response_code_text(request, status), body.size());
  const bool wants_body = std::string_view{mg_get_request_info(request)->request_method} != "HEAD";
  const std::string whole = wants_body ? head + body : head;
  mg_write(request, whole.data(), whole.size());
  return status;
}

}  // namespace

class MetricsServer::Pages {
 public:
  explicit Pages(Runtime& runtime) : runtime_{runtime}, cores_(runtime.core_count()) {}

  /// Called on the server's threads.
  int answer(mg_connection* request) {
    const std::string_view path = mg_get_request_info(request)->local_uri;
    if (path != "/metrics" && path != "/healthz" && path != "/readyz")
      return respond(request, 404, "there are /metrics, /healthz and /readyz\n");
    std::unique_lock one_scrape{mutex_};
    ask_cores();
    const bool is_scrape = path == "/metrics";
    const std::string body = is_scrape ? prometheus::TextSerializer{}.Serialize(families())
                                       : complaints(path == "/readyz");
    one_scrape.unlock();
    return is_scrape ? respond(request, 200, body)
                     : respond(request, body.empty() ? 200 : 503, body.empty() ? "ok\n" : body);
  }

 private:
  struct Source {
    std::optional<Future<Metrics>> asked;
    Metrics latest;
  };

  std::string complaints(bool of_readiness) const {
    std::set<std::string> all;
    for (std::size_t core = 0; core < cores_.size(); ++core) {
      const auto& [asked, latest] = cores_[core];
      if (asked) all.insert(fmt::format("core {} does not answer", core));
      if (of_readiness) all.insert(latest.hindrances().begin(), latest.hindrances().end());
    }
    if (of_readiness && runtime_.is_stopping()) all.insert("it is stopping");
    std::string lines;
    for (const std::string& each : all) lines += each + '\n';
    return lines;
  }

  std::vector<prometheus::MetricFamily> families() const {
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

  void ask_cores() {
    for (unsigned index = 0; index < cores_.size(); ++index) {
      Core& core = runtime_.core(index);
      std::optional<Future<Metrics>>& asked = cores_[index].asked;
      // The core has not answered the previous request yet.
      if (asked && !asked->wait_for(Duration::zero())) continue;
      asked = core.visits().make([&core] { return core.collect_metrics(); });
    }
    const Deadline deadline{std::chrono::seconds{1}};
    for (auto& [asked, latest] : cores_) {
      if (asked->wait_until(deadline)) latest = std::exchange(asked, std::nullopt)->get();
    }
  }

  Runtime& runtime_;
  std::mutex mutex_;
  std::vector<Source> cores_;
};

MetricsServer::MetricsServer(Runtime& runtime, const HostPort& address)
    : pages_{std::make_unique<Pages>(runtime)} {
  const std::string place = address.to_string();
  std::array<const char*, 7> options{"listening_ports",    place.c_str(), "num_threads", "2",
                                     "request_timeout_ms", "5000"};
  mg_callbacks callbacks{};
  callbacks.begin_request = [](mg_connection* request) {
    try {
      return static_cast<Pages*>(mg_get_user_data(mg_get_context(request)))->answer(request);
    } catch (const std::exception& error) {
      return respond(request, 500, error.what());
    }
  };
  server_ = mg_start(&callbacks, pages_.get(), options.data());
  if (server_ == nullptr) {
    fail(Errc::kUnavailable,
         "cannot serve metrics on {}: the port is in use or reserved, or the address is not this "
         "machine's; give --metrics (Options::metrics) another",
         place);
  }
  if (address.port == 0) {
    log("metrics are at http://{}/metrics", HostPort{address.host, port()}.to_string());
  }
}

MetricsServer::~MetricsServer() { mg_stop(server_); }

std::uint16_t MetricsServer::port() const {
  mg_server_port first{};
  mg_get_server_ports(server_, 1, &first);
  return static_cast<std::uint16_t>(first.port);
}

}  // namespace pippin::runtime
