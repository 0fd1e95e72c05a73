#include "rdma/tcp/fabric.h"
#include "rdma/tcp/session.h"
#include "runtime/machine.h"

namespace pippin::rdma::tcp {
namespace {

class StreamServer final : public FabricServer {
 public:
  StreamServer(const Url& url, const NodeOptions& options, shm::Memory memory,
               std::uint32_t max_clients)
      : where_{url.host_and_port()},
        options_{options.fabric},
        listener_{listen_for_clients(net::resolve(where_).front(), options)},
        memory_{std::move(memory)},
        max_clients_{max_clients} {
    where_.port = listener_.local_address().port();
  }

  net::Socket& listener() override { return listener_; }
  std::string url() const override { return "tcp://" + where_.to_string(); }
  std::uint32_t max_clients() const override { return max_clients_; }
  MutableBytes region() override { return memory_.region.bytes(); }
  void release(Extent extent) override { memory_.region.release(extent.start.offset, extent.size); }

  void serve(net::Channel& channel, const Membership& membership, Answer answer) override {
    const unsigned home = this_core();
    const auto answer_at_home = [&](const NodeRequest& request) {
      return on_core(home, [&] { return answer(request); });
    };
    net::Socket socket = channel.stream().release().leave_core();
    on_core(membership.client.index % core_count(), [&] {
      set_fiber_name("tcp session");
      net::Channel there{std::move(socket), options_.timeout};
      const std::unique_ptr<net::Pipe> pipe = open_pipe(there, net::Pipe::Side::kServer, options_);
      Session{*pipe, memory_, membership, answer_at_home}.run();
    });
  }

 private:
  HostPort where_;
  Options options_;
  net::Socket listener_;
  shm::Memory memory_;
  std::uint32_t max_clients_;
};

}  // namespace

std::unique_ptr<FabricServer> export_memory(const Url& url, const NodeOptions& options,
                                            shm::Memory memory, std::uint32_t max_clients) {
  return std::make_unique<StreamServer>(url, options, std::move(memory), max_clients);
}

std::unique_ptr<FabricServer> open_server(runtime::Core& /*core*/, const Url& url,
                                          const NodeOptions& options) {
  constexpr std::uint32_t kClients = shm::Mailboxes::kMostClients;
  shm::Memory memory{Mapping::of_huge_pages(options.memory, runtime::interleave_over_numa_nodes),
                     Mapping::of_small_pages(shm::Mailboxes::size_for(kClients))};
  return export_memory(url, options, std::move(memory), kClients);
}

}  // namespace pippin::rdma::tcp
