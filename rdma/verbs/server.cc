#include "rdma/verbs/server.h"

#include <algorithm>
#include <map>

#include <pippin/runtime/blocking.h>

#include "base/fail.h"
#include "base/mapping.h"
#include "rdma/verbs/device/devices.h"
#include "rdma/verbs/device/domain.h"
#include "rdma/verbs/link.h"
#include "runtime/log.h"
#include "runtime/machine.h"

namespace pippin::rdma::verbs {
namespace {

using namespace std::chrono_literals;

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

/// Memory on the device's NUMA node, so that no verb crosses between sockets.
Mapping memory_near(const Source& source, std::uint64_t size) {
  return Mapping::of_huge_pages(size, [&source](MutableBytes memory) {
    if (source.numa_node) runtime::prefer_numa_node(memory, *source.numa_node);
  });
}

/// All that the node has on the device, apart from its clients' queue pairs.
struct Exposure {
  Exposure(const EventChannel& events, Source its_source, MutableBytes memory, bool has_atomics)
      : source{std::move(its_source)},
        listener{listen_on(events, source, kMaxClients)},
        domain{*listener, Domain::Protection::kOwn} {
    require_verbs(domain.terms_as_node(), has_atomics, "this host");
    region = domain.register_memory(memory, IBV_ACCESS_LOCAL_WRITE | remote_access(has_atomics));
    unused_completions = own(library().ibv_create_cq(&domain.device(), 1, nullptr, nullptr, 0),
                             "create an RDMA completion queue");
  }

  Source source;
  Owned<rdma_cm_id> listener;
  Domain domain;
  Owned<ibv_mr> region;
  Owned<ibv_cq> unused_completions;  ///< A queue pair must have one, but the node posts nothing.
};

/// The memory outlasts the device: if that is removed, the node serves again once it is back.
class DeviceServer final : public FabricServer {
 public:
  DeviceServer(runtime::Core& core, HostPort where, std::span<const Source> sources,
               const NodeOptions& options)
      : scheduler_{core.scheduler()},
        where_{std::move(where)},
        options_{options},
        listener_{listen_for_clients(net::resolve(where_).front(), options)},
        watch_{core.poller(), events_.fd(), POLLIN, runtime::Urgency::kPrompt,
               [this] { handle_events(); }} {
    where_.port = listener_.local_address().port();
    const Source source = source_for(sources, listener_, options);
    address_ = source.ip;
    memory_ = memory_near(source, options.memory);
    expose(source);
    scheduler_.spawn(monitor_, {sched::Role::kService}, [this] { monitor_port(); })
        .set_name("RDMA port monitor");
  }

  ~DeviceServer() override {
    scheduler_.cancel(monitor_);
    scheduler_.wait_for(monitor_);
  }

  net::Socket& listener() override { return listener_; }
  std::string url() const override { return "verbs://" + where_.to_string(); }
  std::uint32_t max_clients() const override { return kMaxClients; }
  MutableBytes region() override { return memory_.bytes(); }

  void serve(net::Channel& channel, const Membership& /*membership*/, Answer answer) override {
    const auto request = channel.receive<PairRequest>();
    if (!options_.outage->empty()) throw Error{Errc::kUnavailable, *options_.outage};
    const Exposure& exposure = *exposure_;
    const auto known = pairs_.find(request.shared);
    Guest guest{known != pairs_.end() ? known->second->shared_from_this()
                                      : std::make_shared<ServedPair>(*this),
                channel};
    channel.send(Invitation{
        .token = guest.pair->token,
        .region = {reinterpret_cast<std::uintptr_t>(exposure.region->addr), exposure.region->rkey},
        .datagram_tag = datagram_tag_,
        .is_plain = options_.is_plain ? 1U : 0U,
        .ip = exposure.source.ip,
        .port = ntohs(library().rdma_get_src_port(exposure.listener.get())),
        .terms = exposure.domain.terms_as_node(),
    });
    answer_requests(channel, [&](const NodeRequest& next) {
      if (next.kind != NodeRequest::Kind::kDetach) return answer(next);
      // The client's last WRITE may have completed and not yet reached memory. The device's answer
      // to a query comes behind it.
      if (exposure_) exposure_->domain.port();
      guest.has_detached = true;
      fail(Errc::kConnectionLost, "it has left");
    });
  }

 private:
  struct ServedPair;

  /// A client, while its control connection is open. Unless it has detached, its end destroys the
  /// queue pair, which fences it and all others that share the pair.
  struct Guest : ListHook {
    Guest(std::shared_ptr<ServedPair> its_pair, net::Channel& its_channel)
        : pair{std::move(its_pair)}, channel{its_channel} {
      pair->guests.push_back(*this);
    }
    ~Guest() {
      unlink();
      if (!has_detached) pair->cut_off();
    }

    std::shared_ptr<ServedPair> pair;
    net::Channel& channel;
    bool has_detached = false;
  };

  /// The only queue pair through which its guests' verbs can reach the region.
  struct ServedPair : std::enable_shared_from_this<ServedPair> {
    explicit ServedPair(DeviceServer& server)
        : host{server},
          queue_pair{
              host.exposure_->domain.make_queue_pair(*host.exposure_->unused_completions, {})} {
      host.pairs_.emplace(token, this);
    }
    ~ServedPair() { cut_off(); }

    void cut_off() {
      host.pairs_.erase(token);
      queue_pair = {};
      link.reset();
      for (Guest& guest : guests) guest.channel.stream().shut_down();
    }

    DeviceServer& host;
    Token token{entropy(), entropy()};
    Owned<rdma_cm_id> link;
    QueuePair queue_pair;
    IntrusiveList<Guest> guests;
  };

  void expose(const Source& source) {
    // A removal of the device meanwhile is missed, but `monitor_port` then finds the port gone.
    exposure_ = run_blocking([&] {
      return std::make_unique<Exposure>(events_, source, memory_.bytes(), !options_.is_plain);
    });
    runtime::log("RDMA clients reach the region through {}", describe({&source, 1}));
  }

  /// A driver that is loaded again brings its port up before the port has its address.
  bool try_to_expose_again() {
    std::optional<Source> source;
    try {
      source = choose_source(find_sources(), options_.fabric, address_);
      if (source->ip == address_) expose(*source);
    } catch (const Error& error) {
      if (source) note_outage(error.what());
    }
    return exposure_ != nullptr;
  }

  void withdraw() {
    if (!exposure_) return;
    note_outage(fmt::format("its RDMA device {} is gone", exposure_->source.device));
    while (!pairs_.empty()) pairs_.begin()->second->cut_off();
    exposure_.reset();
  }

  void note_outage(const std::string& why) {
    if (std::exchange(*options_.outage, why) == why) return;
    why.empty() ? runtime::log("this node serves again")
                : runtime::log("this node cannot serve, and keeps its memory: {}", why);
  }

  // A port that is down for less than a second breaks no connection, since the devices retry.
  [[noreturn]] void monitor_port() {
    constexpr Duration kInterval = 250ms;
    for (Time last_up = scheduler_.now();; sleep_for(kInterval)) {
      try {
        if (!exposure_ && !try_to_expose_again()) continue;
        if (exposure_->domain.port().state == IBV_PORT_ACTIVE) {
          last_up = scheduler_.now();
          note_outage("");
        } else if (scheduler_.now() - last_up > 1s) {
          note_outage(
              fmt::format("the port of its RDMA device {} is down", exposure_->source.device));
        }
      } catch (const Error&) {
        withdraw();
      }
    }
  }

  // Disconnects can be ignored, because a client's membership ends with its control connection.
  void handle_events() {
    while (const std::optional<EventChannel::Event> event = events_.take()) {
      if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) withdraw();
      if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST)
        admit(Owned<rdma_cm_id>{event->id}, load<Admission>(event->private_data.data()));
    }
  }

  void admit(Owned<rdma_cm_id> link, const Admission& admission) {
    const auto invited = pairs_.find(admission.token);
    if (invited != pairs_.end() && !invited->second->link) {
      ServedPair& pair = *invited->second;
      try {
        accept_link(*link, *pair.queue_pair.handle, admission.agreed, options_.fabric);
        pair.link = std::move(link);
        return;
      } catch (const Error& error) {
        runtime::log("turned a client away: {}", error.what());
      }
    }
    library().rdma_reject(link.get(), nullptr, 0);
  }

  sched::Scheduler& scheduler_;
  HostPort where_;
  NodeOptions options_;
  net::Socket listener_;
  EventChannel events_;
  Ip address_;
  Mapping memory_;
  std::unique_ptr<Exposure> exposure_;  // Null only during an outage.
  std::uint32_t datagram_tag_ = static_cast<std::uint32_t>(entropy());
  std::map<Token, ServedPair*> pairs_;
  runtime::Poller::Watch watch_;
  sched::FiberSet monitor_;
};

}  // namespace

std::unique_ptr<FabricServer> make_server(runtime::Core& core, const HostPort& where,
                                          std::span<const Source> sources,
                                          const NodeOptions& options) {
  return std::make_unique<DeviceServer>(core, where, sources, options);
}

}  // namespace pippin::rdma::verbs
