#include "rdma/verbs/link.h"

#include <algorithm>
#include <cerrno>

#include <pippin/runtime/blocking.h>

#include "base/fail.h"
#include "base/text.h"

namespace pippin::rdma::verbs {
namespace {

constexpr std::uint8_t kRetries = 7;            // The most that the field holds.
constexpr std::uint8_t kPauseWhenNotReady = 8;  // The code for 160 µs.

/// Moves a queue pair to `state` with the attributes that the connection manager suggests, after
/// `amend` has adjusted them.
ibv_qp_attr advance(rdma_cm_id& id, ibv_qp& queue_pair, ibv_qp_state state,
                    FunctionRef<void(ibv_qp_attr&)> amend) {
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  int mask = 0;
  check(library().rdma_init_qp_attr(&id, &attributes, &mask), "learn an RDMA connection's path");
  amend(attributes);
  check(library().ibv_modify_qp(&queue_pair, &attributes, mask), "connect an RDMA queue pair");
  return attributes;
}

Path make_ready(rdma_cm_id& id, ibv_qp& queue_pair, const rdma_conn_param& side,
                const Terms& agreed, const Options& options) {
  const ibv_qp_attr initial = advance(id, queue_pair, IBV_QPS_INIT, [&](ibv_qp_attr& next) {
    next.qp_access_flags = side.responder_resources != 0 ? remote_access(agreed.atomics != 0) : 0;
  });
  const ibv_qp_attr receiving = advance(id, queue_pair, IBV_QPS_RTR, [&](ibv_qp_attr& next) {
    next.path_mtu = std::min(next.path_mtu, static_cast<ibv_mtu>(agreed.mtu));
    next.min_rnr_timer = kPauseWhenNotReady;
    next.max_dest_rd_atomic = side.responder_resources;
    if (options.traffic_class != 0) next.ah_attr.grh.traffic_class = options.traffic_class;
  });
  advance(id, queue_pair, IBV_QPS_RTS, [&](ibv_qp_attr& next) {
    next.max_rd_atomic = side.initiator_depth;
    next.timeout = encode_retry_timeout(options.retry_timeout);
    next.retry_cnt = kRetries;
    next.rnr_retry = kRetries;  // Here 7 means forever: a receiver that is behind will catch up.
  });
  return {receiving.ah_attr, initial.pkey_index};
}

std::string explain(const EventChannel::Event& event) {
  if (event.type == RDMA_CM_EVENT_REJECTED) return "the connection was rejected";
  return event.status < 0 ? to_lower(describe_errno(-event.status))
                          : library().rdma_event_str(event.type);
}

}  // namespace

Link::Link(runtime::Core& core, const std::optional<Source>& source, const Ip& peer,
           std::uint16_t port, Time deadline)
    : core_{core}, peer_{peer}, deadline_{deadline}, id_{events_.make_id()} {
  const net::Address from = source ? source->ip.with_port(0, source->interface) : net::Address{};
  const net::Address to = peer.with_port(port, source ? source->interface : 0);
  await(library().rdma_resolve_addr(id_.get(), source ? const_cast<sockaddr*>(from.get()) : nullptr,
                                    const_cast<sockaddr*>(to.get()), milliseconds_left()),
        RDMA_CM_EVENT_ADDR_RESOLVED);
}

Path Link::connect(ibv_qp& queue_pair, const Admission& admission, const Options& options) {
  if (std::uint8_t bits = options.traffic_class; bits != 0) {
    // Set the traffic class before resolving the route, so that it also selects the link priority
    // that the host maps the class to.
    check(library().rdma_set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &bits,
                                    sizeof bits),
          "set the traffic class");
  }
  await(library().rdma_resolve_route(id_.get(), milliseconds_left()), RDMA_CM_EVENT_ROUTE_RESOLVED);

  rdma_conn_param request{};
  request.private_data = &admission;
  request.private_data_len = sizeof admission;
  request.initiator_depth = admission.agreed.reads;
  request.retry_count = kRetries;
  request.qp_num = queue_pair.qp_num;
  await(library().rdma_connect(id_.get(), &request), RDMA_CM_EVENT_CONNECT_RESPONSE);
  const Path path = run_blocking(
      [&] { return make_ready(*id_, queue_pair, request, admission.agreed, options); });
  check(library().rdma_establish(id_.get()), "complete an RDMA connection");
  return path;
}

void Link::on_removal(std::function<void()> let_go) {
  watch_.emplace(core_.poller(), events_.fd(), POLLIN, runtime::Urgency::kSoon,
                 [this, callback = std::move(let_go)] {
                   while (const std::optional<EventChannel::Event> event = events_.take()) {
                     if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) callback();
                   }
                 });
}

int Link::milliseconds_left() const {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - core_.now());
  return std::max(static_cast<int>(left.count()), 1);
}

void Link::await(int call_result, rdma_cm_event_type expected) {
  if (call_result != 0) give_up(to_lower(describe_errno(errno)));
  std::optional<EventChannel::Event> event;
  while (!(event = events_.take())) {
    if (core_.now() > deadline_ || !core_.poller().wait_for(events_.fd(), POLLIN, deadline_)) {
      give_up("it did not answer in time");
    }
  }
  if (event->type != expected) give_up(explain(*event));
}

void Link::give_up(std::string_view why) const {
  fail(Errc::kUnavailable,
       "cannot reach {} by RDMA: {}; check the network with rping, --device and --gid-index here, "
       "and --advertise on a memory node",
       peer_.to_string(), why);
}

Owned<rdma_cm_id> listen_on(const EventChannel& events, const Source& source, int backlog) {
  const std::string action = "listen for RDMA connections on " + source.ip.to_string();
  const net::Address address = source.ip.with_port(0, source.interface);
  Owned<rdma_cm_id> id = events.make_id();
  check(library().rdma_bind_addr(id.get(), const_cast<sockaddr*>(address.get())), action);
  if (id->verbs == nullptr) fail_to(action, ENODEV);
  check(library().rdma_listen(id.get(), backlog), action);
  return id;
}

void accept_link(rdma_cm_id& id, ibv_qp& queue_pair, const Terms& agreed, const Options& options) {
  rdma_conn_param reply{};
  reply.responder_resources = agreed.reads;
  reply.qp_num = queue_pair.qp_num;
  make_ready(id, queue_pair, reply, agreed, options);
  check(library().rdma_accept(&id, &reply), "accept an RDMA connection");
}

}  // namespace pippin::rdma::verbs
