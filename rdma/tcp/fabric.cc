#include "rdma/tcp/fabric.h"

#include "net/handshake.h"
#include "rdma/node/remote_node.h"
#include "rdma/tcp/transport.h"

namespace pippin::rdma::tcp {
namespace {

class StreamFabric final : public Fabric {
 public:
  StreamFabric(const Url& url, Options options)
      : url_{url.to_string()},
        options_{std::move(options)},
        addresses_{net::resolve(url.host_and_port())} {}

  std::unique_ptr<Transport> connect(runtime::Core& core) override {
    std::unique_ptr<Transport> transport;
    net::Channel channel = dial_node(url_, addresses_, options_);
    join_node(channel, url_, options_, [&](net::Channel&, const Membership& membership) {
      instance_.check(membership);
      transport = std::make_unique<StreamTransport>(
          core, open_pipe(channel, net::Pipe::Side::kClient, options_), membership, url_,
          options_.timeout);
    });
    return transport;
  }

  /// Each doorbell costs a system call, so batches are large, and the queue holds several of them.
  Pacing usual_pacing() const override { return {2048, 256}; }

 private:
  std::string url_;
  Options options_;
  std::vector<net::Address> addresses_;
  KnownInstance instance_;
};

}  // namespace

std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t /*embedded_memory*/) {
  return std::make_unique<StreamFabric>(url, options);
}

}  // namespace pippin::rdma::tcp
