#include "rdma/verbs/fabric.h"

#include <atomic>

#include "base/fail.h"
#include "rdma/node/remote_node.h"
#include "rdma/verbs/devices.h"
#include "rdma/verbs/exporter.h"
#include "rdma/verbs/transport.h"

namespace pippin::rdma::verbs {
namespace {

runtime::HostPort place_of(const Url& url) {
  try {
    return runtime::HostPort::parse(url.place);
  } catch (const Error&) {
    fail(Errc::kInvalidArgument,
         "{} does not name a memory node; write verbs://HOST:PORT or verbs://[IPV6]:PORT, with a "
         "port up to 65535",
         quote(url.to_string()));
  }
}

class DeviceFabric final : public Fabric {
 public:
  DeviceFabric(const Url& url, const runtime::HostPort& where, Options options)
      : url_{url.to_string()}, options_{std::move(options)}, sources_{find_sources()} {
    choose_source(sources_, options_, {});  // A wrong --device is known without the node.
    addresses_ = net::resolve(where);
  }

  std::unique_ptr<Transport> connect(runtime::Core& core) override {
    Invitation invitation;
    auto node = std::make_unique<RemoteNode>(core, url_, addresses_, options_,
                                             [&](Channel& channel, const Membership& membership) {
                                               check_instance(membership.node_instance);
                                               invitation = channel.receive<Invitation>();
                                             });
    return make_transport(core, std::move(node), invitation, sources_, options_, url_);
  }

 private:
  void check_instance(std::uint64_t instance) {
    std::uint64_t known = 0;
    if (node_instance_.compare_exchange_strong(known, instance) || known == instance) return;
    fail(Errc::kConnectionLost, "it restarted while the cores were connecting");
  }

  std::string url_;
  Options options_;
  std::vector<Source> sources_;
  std::vector<net::Address> addresses_;
  std::atomic<std::uint64_t> node_instance_ = 0;
};

}  // namespace

std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t /*embedded_memory*/) {
  return std::make_unique<DeviceFabric>(url, place_of(url), options);
}

std::unique_ptr<Exporter> open_exporter(runtime::Core& core, const Url& url,
                                        const NodeOptions& options) {
  const runtime::HostPort where = place_of(url);
  return make_exporter(core, where, find_sources(), options);
}

}  // namespace pippin::rdma::verbs
