#include "rdma/verbs/server.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/mapping.h"
#include "rdma/verbs/domain.h"
#include "rdma/verbs/link.h"
#include "runtime/log.h"

namespace pippin::rdma::verbs {
namespace {

constexpr unsigned kRegionAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                                   IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

/// The source with the advertised address, or else the best for the address of `listener`.
Source source_for(std::span<const Source> sources, const net::Socket& listener,
                  const NodeOptions& options) {
  if (options.advertise.empty()) {
    return choose_source(sources, options.fabric, Ip::of(listener.local_address()));
  }
  for (const net::Address& address : net::resolve({options.advertise})) {
    Source source = choose_source(sources, options.fabric, Ip::of(address));
    if (source.ip == Ip::of(address)) return source;
  }
  fail(Errc::kInvalidArgument,
       "--advertise {} is not the address of an RDMA port that may be used; choose from {}",
       quote(options.advertise), describe(sources));
}

DatagramKey make_datagram_key() {
  const std::uint64_t bits = entropy();
  // Keep the queue key's top bit clear: keys with it set are reserved for privileged users.
  return {static_cast<std::uint32_t>(bits >> 33), static_cast<std::uint32_t>(bits)};
}

class DeviceServer final : public FabricServer {
 public:
  DeviceServer(runtime::Core& core, HostPort where, std::span<const Source> sources,
               const NodeOptions& options)
      : where_{std::move(where)},
        options_{options.fabric},
        listener_{listen_for_clients(net::resolve(where_).front(), options)},
        source_{source_for(sources, listener_, options)},
        rdma_listener_{listen_on(events_, source_, kMaxClients)},
        domain_{*rdma_listener_},
        memory_{Mapping::of_huge_pages(options.memory)},
        region_{register_region()},
        unused_completions_{own(library().ibv_create_cq(&domain_.device(), 1, nullptr, nullptr, 0),
                                "create an RDMA completion queue")},
        watch_{core.poller(), events_.fd(), POLLIN, runtime::Urgency::kPrompt,
               [this] { handle_events(); }} {
    where_.port = listener_.local_address().port();
    runtime::log("RDMA clients reach the region through {}", describe({&source_, 1}));
  }

  net::Socket& listener() override { return listener_; }
  std::string url() const override { return "verbs://" + where_.to_string(); }
  std::uint32_t max_clients() const override { return kMaxClients; }
  MutableBytes region() override { return memory_.bytes(); }

  void serve(net::Channel& channel, const Membership& /*membership*/, Answer answer) override {
    ConnectedClient guest{*this};
    channel.send(Invitation{
        .token = guest.token,
        .region = {reinterpret_cast<std::uintptr_t>(region_->addr), region_->rkey},
        .datagram_key = datagram_key_,
        .ip = source_.ip,
        .port = ntohs(library().rdma_get_src_port(rdma_listener_.get())),
        .terms = domain_.terms_as_node(),
    });
    answer_requests(channel, answer);
  }

 private:
  /// Owns the only queue pair through which a client's verbs can reach the region. Destroying it
  /// fences the client.
  struct ConnectedClient {
    explicit ConnectedClient(DeviceServer& fabric_server)
        : host{fabric_server},
          queue_pair{host.domain_.make_queue_pair(IBV_QPT_RC, *host.unused_completions_, 1, 1)} {
      host.expected_.emplace(token, this);
    }
    ~ConnectedClient() { host.expected_.erase(token); }

    DeviceServer& host;
    Token token{entropy(), entropy()};
    Owned<rdma_cm_id> link;
    QueuePair queue_pair;
  };

  Owned<ibv_mr> register_region() const {
    require_atomics(domain_.terms_as_node(), "this host");
    return domain_.register_memory(memory_.bytes(), kRegionAccess);
  }

  // Only connection requests need handling. Disconnects can be ignored, because a client's
  // membership ends with its control connection.
  void handle_events() {
    while (const std::optional<EventChannel::Event> event = events_.take()) {
      if (event->type != RDMA_CM_EVENT_CONNECT_REQUEST) continue;
      admit(Owned<rdma_cm_id>{event->id}, load<Admission>(event->private_data.data()));
    }
  }

  void admit(Owned<rdma_cm_id> link, const Admission& admission) {
    if (const auto invited = expected_.extract(admission.token)) {
      ConnectedClient& guest = *invited.mapped();
      try {
        accept_link(*link, *guest.queue_pair.handle, admission.agreed, options_);
        guest.link = std::move(link);
        return;
      } catch (const Error& error) {
        runtime::log("turned a client away: {}", error.what());
      }
    }
    library().rdma_reject(link.get(), nullptr, 0);
  }

  HostPort where_;
  Options options_;
  net::Socket listener_;
  Source source_;
  EventChannel events_;
  Owned<rdma_cm_id> rdma_listener_;
  Domain domain_;
  Mapping memory_;
  Owned<ibv_mr> region_;
  Owned<ibv_cq> unused_completions_;  // A queue pair must have one, but the node posts nothing.
  DatagramKey datagram_key_ = make_datagram_key();
  std::map<Token, ConnectedClient*> expected_;
  runtime::Poller::Watch watch_;
};

}  // namespace

std::unique_ptr<FabricServer> make_server(runtime::Core& core, const HostPort& where,
                                          std::span<const Source> sources,
                                          const NodeOptions& options) {
  return std::make_unique<DeviceServer>(core, where, sources, options);
}

}  // namespace pippin::rdma::verbs
