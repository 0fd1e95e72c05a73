#include "rdma/verbs/fabric.h"

#include "base/fail.h"
#include "rdma/node/remote_node.h"
#include "rdma/verbs/device/devices.h"
#include "rdma/verbs/server.h"
#include "rdma/verbs/transport.h"

namespace pippin::rdma::verbs {
namespace {

class DeviceFabric final : public Fabric {
 public:
  DeviceFabric(const Url& url, const HostPort& where, Options options)
      : url_{url.to_string()}, options_{std::move(options)}, sources_{find_sources()} {
    choose_source(sources_, options_, {});  // A wrong --device is known without the node.
    addresses_ = net::resolve(where);
  }

  std::unique_ptr<Transport> connect(runtime::Core& core) override {
    std::optional<NodeLink::Claim> claim;
    Invitation invitation;
    const auto attach = [&](net::Channel& channel, const Membership& membership) {
      instance_.check(membership);
      const std::shared_ptr<NodeLink>& link = claim.emplace(core, membership, options_).existing();
      channel.send(PairRequest{link ? link->token() : Token{}});
      try {
        invitation = channel.receive<Invitation>();
      } catch (...) {
        // Otherwise the node would destroy the shared queue pair, to fence this client.
        channel.try_to_send(NodeRequest{.kind = NodeRequest::Kind::kDetach});
        throw;
      }
    };
    auto node = std::make_unique<RemoteNode>(core, url_, addresses_, options_, attach);
    std::shared_ptr<NodeLink> link = claim->existing();
    if (!link || link->token() != invitation.token) {
      link = std::make_shared<NodeLink>(core, invitation, node->membership().client, sources_,
                                        options_, url_);
      claim->offer(link);
    }
    return make_transport(core, std::move(node), std::move(link), invitation, options_.timeout);
  }

 private:
  std::string url_;
  Options options_;
  std::vector<Source> sources_;
  std::vector<net::Address> addresses_;
  KnownInstance instance_;
};

}  // namespace

std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t /*embedded_memory*/) {
  return std::make_unique<DeviceFabric>(url, url.host_and_port(), options);
}

std::unique_ptr<FabricServer> open_server(runtime::Core& core, const Url& url,
                                          const NodeOptions& options) {
  const HostPort where = url.host_and_port();
  return make_server(core, where, find_sources(), options);
}

}  // namespace pippin::rdma::verbs
