// Connects the queue pairs of a `VerbsLink`. Once the client has authenticated, the server opens an
// RDMA listener for that client alone, and sends it the address and a token to connect with.

#include <pippin/runtime/blocking.h>

#include "rdma/verbs/device/devices.h"
#include "rdma/verbs/link.h"
#include "rpc/links/socket_listener.h"
#include "rpc/links/verbs_link.h"
#include "runtime/machine.h"

namespace pippin::rpc {
namespace {

namespace verbs = rdma::verbs;

struct ConnectRequest {
  verbs::Token token{};
  verbs::Ip ip;
  std::uint16_t port = 0;
  std::uint8_t mtu = 0;
  std::uint8_t spare = 0;
  std::uint32_t more_spare = 0;
};

/// From the client, once its queue pairs can receive.
struct Connected {
  std::uint64_t spare = 0;
};

std::unique_ptr<Link> dial_verbs(CoreContext& context, const Endpoint& endpoint) {
  const rdma::Options& options = endpoint.options;
  const std::vector<verbs::Source> sources = verbs::find_sources();
  verbs::choose_source(sources, options, {});  // Report a wrong device before dialing.
  net::Channel channel = connect_and_greet(hosts_of(endpoint), endpoint);
  const auto connect_request = channel.receive<ConnectRequest>();

  const auto routes = std::make_shared<std::deque<verbs::Link>>();
  for (int i = 0; i < 2; ++i) {
    routes->emplace_back(
        context.core(),
        verbs::source_for_client(sources, options, connect_request.ip, runtime::numa_node_here()),
        connect_request.ip, connect_request.port, channel.deadline());
  }
  auto link = std::make_unique<VerbsLink>(context, routes->front().id(), routes);
  const std::uint8_t mtu =
      std::min(connect_request.mtu, link->port().domain().terms_as_client().mtu);
  auto route = routes->begin();
  for (ibv_qp* const pair : link->queue_pairs()) {
    (route++)->connect(*pair, {.token = connect_request.token, .agreed = {.mtu = mtu}}, options);
  }
  link->start_receiving();
  channel.send(Connected{});
  link->follow(channel.stream().release());
  return link;
}

struct Identifiers {
  /// Parks until a request comes with the token, and keeps its identifier.
  verbs::Terms await_request(runtime::Core& core, const verbs::Token& token, Time deadline) {
    while (core.now() < deadline && core.poller().wait_for(events.fd(), POLLIN, deadline)) {
      const std::optional<verbs::EventChannel::Event> event = events.take();
      if (!event || event->type != RDMA_CM_EVENT_CONNECT_REQUEST) continue;
      verbs::Owned<rdma_cm_id> id{event->id};
      const auto admission = load<verbs::Admission>(event->private_data.data());
      if (admission.token != token) continue;  // Destroying `id` rejects the request.
      accepted.push_back(std::move(id));
      return {.mtu = admission.agreed.mtu};
    }
    fail(Errc::kTimedOut, "the client did not reach the RDMA device in time");
  }

  verbs::EventChannel events;
  std::vector<verbs::Owned<rdma_cm_id>> accepted;
};

std::unique_ptr<Link> accept_verbs(CoreContext& context, net::Channel& channel,
                                   const rdma::Options& options) {
  const verbs::Source source = verbs::choose_source(
      verbs::find_sources(), options, verbs::Ip::of(channel.stream().local_address()));
  const auto identifiers = std::make_shared<Identifiers>();
  const verbs::Owned<rdma_cm_id> listener = verbs::listen_on(identifiers->events, source, 2);
  auto link = std::make_unique<VerbsLink>(context, *listener, identifiers);
  const ConnectRequest connect_request{
      .token = {entropy(), entropy()},
      .ip = source.ip,
      .port = ntohs(rdma::verbs::library().rdma_get_src_port(listener.get())),
      .mtu = link->port().domain().terms_as_node().mtu};
  channel.send(connect_request);
  for (ibv_qp* const pair : link->queue_pairs()) {
    const verbs::Terms agreed =
        identifiers->await_request(context.core(), connect_request.token, channel.deadline());
    run_blocking(
        [&] { verbs::accept_link(*identifiers->accepted.back(), *pair, agreed, options); });
  }
  link->start_receiving();
  channel.receive<Connected>();
  link->follow(channel.stream().release());
  return link;
}

std::unique_ptr<Listener> listen_on_verbs(const Endpoint& endpoint) {
  verbs::choose_source(verbs::find_sources(), endpoint.options, {});
  return open_listener(hosts_of(endpoint).front(), endpoint,
                       [options = endpoint.options](CoreContext& context, net::Channel& channel) {
                         return accept_verbs(context, channel, options);
                       });
}

}  // namespace

constinit const Transport kVerbsTransport{"verbs", dial_verbs, listen_on_verbs};

}  // namespace pippin::rpc
