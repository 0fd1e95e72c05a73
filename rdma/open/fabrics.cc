#include "rdma/open/fabrics.h"

#include "base/fail.h"
#include "base/text.h"
#include "rdma/shm/fabric.h"
#include "rdma/sim/memory_node.h"
#include "rdma/tcp/fabric.h"
#include "rdma/verbs/fabric.h"

namespace pippin::rdma {

namespace {

struct FabricKind {
  std::string_view scheme;
  std::shared_ptr<Fabric> (*open_fabric)(const Url&, const Options&, std::uint64_t);
  std::unique_ptr<FabricServer> (*open_server)(runtime::Core&, const Url&, const NodeOptions&);
};

constexpr std::array kFabricKinds{
    FabricKind{"shm", shm::open_fabric, shm::open_server},
    FabricKind{"sim", sim::open_fabric, nullptr},
    FabricKind{"tcp", tcp::open_fabric, tcp::open_server},
    FabricKind{"verbs", verbs::open_fabric, verbs::open_server},
};

const FabricKind* find_kind(std::string_view scheme) {
  const auto* const kind = std::ranges::find(kFabricKinds, scheme, &FabricKind::scheme);
  return kind != kFabricKinds.end() ? kind : nullptr;
}

}  // namespace

Url parse_fabric_url(std::string_view text) {
  Url url = Url::parse(text);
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

std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t embedded_memory) {
  check_can_open(url, options);
  return find_kind(url.scheme)->open_fabric(url, options, embedded_memory);
}

std::vector<std::unique_ptr<FabricServer>> open_servers(runtime::Core& core,
                                                        const NodeOptions& options) {
  check_options(options.fabric);
  std::vector<Url> urls;
  for (const std::string_view text : split(options.url, ','))
    urls.push_back(parse_fabric_url(text));
  std::ranges::sort(urls, {}, &Url::scheme);
  if (urls.size() > 1 && (urls.size() > 2 || urls[0].scheme != "shm" || urls[1].scheme != "tcp"))
    fail(Errc::kInvalidArgument, "a node can listen on one URL, or on one of shm and one of tcp");
  if (find_kind(urls[0].scheme)->open_server == nullptr) {
    fail(Errc::kInvalidArgument, "a simulated node cannot listen; give sim:// to a client instead");
  }
  const auto for_url = [&](const Url& url) {
    NodeOptions own = options;
    own.url = url.to_string();
    return own;
  };
  std::vector<std::unique_ptr<FabricServer>> fabric_servers;
  fabric_servers.push_back(find_kind(urls[0].scheme)->open_server(core, urls[0], for_url(urls[0])));
  if (urls.size() == 2) {
    fabric_servers.push_back(tcp::export_memory(
        urls[1], for_url(urls[1]), shm::map_exported(*fabric_servers[0], options.memory),
        fabric_servers[0]->max_clients()));
  }
  return fabric_servers;
}

}  // namespace pippin::rdma
