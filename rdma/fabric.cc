#include "rdma/fabric.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "rdma/node/handshake.h"
#include "rdma/shm/fabric.h"
#include "rdma/sim/memory_node.h"
#include "rdma/tcp/fabric.h"
#include "rdma/verbs/fabric.h"

namespace pippin::rdma {
namespace {

using namespace std::chrono_literals;

struct FabricKind {
  std::string_view scheme;
  std::shared_ptr<Fabric> (*open_fabric)(const Url&, const Options&, std::uint64_t);
  std::unique_ptr<Exporter> (*open_exporter)(runtime::Core&, const Url&, const NodeOptions&);
};

constexpr std::array kFabricKinds{
    FabricKind{"shm", shm::open_fabric, shm::open_exporter},
    FabricKind{"sim", sim::open_fabric, nullptr},
    FabricKind{"tcp", tcp::open_fabric, tcp::open_exporter},
    FabricKind{"verbs", verbs::open_fabric, verbs::open_exporter},
};

const FabricKind* find_kind(std::string_view scheme) {
  const auto* const kind = std::ranges::find(kFabricKinds, scheme, &FabricKind::scheme);
  return kind != kFabricKinds.end() ? kind : nullptr;
}

}  // namespace

void check_options(const Options& options) {
  constexpr unsigned kDeepestQueue = 16'384;
  if (options.queue_depth == 0U || options.queue_depth > kDeepestQueue) {
    fail(Errc::kInvalidArgument, "a queue depth of {} is out of range; give 1 to {}",
         options.queue_depth.value_or(0), kDeepestQueue);
  }
  if (options.tls && cluster_secret(options).empty())
    fail(Errc::kInvalidArgument,
         "TLS needs a cluster secret; give --secret-file or set PIPPIN_SECRET");
  if (options.doorbell_batch == 0U) {
    fail(Errc::kInvalidArgument, "a doorbell batch cannot be empty; give 1 or more");
  }
  for (const std::chrono::milliseconds timeout : {options.timeout, options.retry_timeout}) {
    if (timeout > 0ms && timeout <= 24h) continue;
    fail(Errc::kInvalidArgument, "a time-out of {} ms is out of range; give 1 ms to 24 hours",
         timeout.count());
  }
}

Url Url::split(std::string_view text) {
  constexpr std::string_view kSeparator = "://";
  const std::string_view url = trim(text);
  const std::size_t end = url.find(kSeparator);
  if (end == std::string_view::npos) return {};
  std::string_view place = url.substr(end + kSeparator.size());
  if (place.ends_with('/')) place.remove_suffix(1);
  return {to_lower(url.substr(0, end)), std::string{place}};
}

Url Url::parse(std::string_view text) {
  Url url = split(text);
  if (find_kind(url.scheme) != nullptr) return url;
  if (url.scheme == "etcd") {
    fail(Errc::kInvalidArgument,
         "{} is a cluster, and this needs one memory node; pippin cluster status lists their URLs",
         quote(text));
  }
  fail(Errc::kInvalidArgument,
       "{} is not the URL of a fabric; write shm://, shm://NAME, tcp://HOST:PORT, "
       "verbs://HOST:PORT or sim://; a store may also be at etcd://HOST:PORT/NAME",
       quote(text));
}

runtime::HostPort Url::host_and_port() const {
  try {
    return runtime::HostPort::parse(place);
  } catch (const Error&) {
    fail(Errc::kInvalidArgument,
         "{0} does not name a memory node; write {1}://HOST:PORT or {1}://[IPV6]:PORT, with a port "
         "up to 65535",
         quote(to_string()), scheme);
  }
}

void check_can_open(const Url& url, const Options& options) {
  check_options(options);
  if ((url.scheme == "sim") == (runtime::Simulation::of_thread() != nullptr)) return;
  fail(Errc::kMisuse,
       "cannot open {}: sim:// is for a runtime with Options::simulation_seed, and every other "
       "fabric for one without",
       quote(url.to_string()));
}

std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t embedded_memory) {
  check_can_open(url, options);
  return find_kind(url.scheme)->open_fabric(url, options, embedded_memory);
}

std::vector<std::unique_ptr<Exporter>> open_exporters(runtime::Core& core,
                                                      const NodeOptions& options) {
  check_options(options.fabric);
  std::vector<Url> urls;
  for (const std::string_view text : split(options.url, ',')) urls.push_back(Url::parse(text));
  std::ranges::sort(urls, {}, &Url::scheme);
  if (urls.size() > 1 && (urls.size() > 2 || urls[0].scheme != "shm" || urls[1].scheme != "tcp"))
    fail(Errc::kInvalidArgument, "a node can listen on one URL, or on one of shm and one of tcp");
  if (find_kind(urls[0].scheme)->open_exporter == nullptr) {
    fail(Errc::kInvalidArgument, "a simulated node cannot listen; give sim:// to a client instead");
  }
  const auto for_url = [&](const Url& url) {
    NodeOptions own = options;
    own.url = url.to_string();
    return own;
  };
  std::vector<std::unique_ptr<Exporter>> exporters;
  exporters.push_back(find_kind(urls[0].scheme)->open_exporter(core, urls[0], for_url(urls[0])));
  if (urls.size() == 2) {
    exporters.push_back(tcp::export_memory(urls[1], for_url(urls[1]),
                                           shm::map_exported(*exporters[0], options.memory),
                                           exporters[0]->max_clients()));
  }
  return exporters;
}

}  // namespace pippin::rdma
