#include "rdma/verbs/ibv/event_channel.h"

#include <algorithm>
#include <cerrno>

#include "base/fail.h"

namespace pippin::rdma::verbs {

EventChannel::EventChannel() : channel_{library().rdma_create_event_channel()} {
  if (!channel_ && errno == EMFILE) fail_to("open the RDMA connection manager", errno);
  if (!channel_) {
    fail(Errc::kUnavailable,
         "cannot open the RDMA connection manager; run modprobe rdma_ucm, and check that this user "
         "may open /dev/infiniband/*");
  }
  make_non_blocking(fd());
}

Owned<rdma_cm_id> EventChannel::make_id() const {
  rdma_cm_id* id = nullptr;
  check(library().rdma_create_id(channel_.get(), &id, nullptr, RDMA_PS_TCP),
        "begin an RDMA connection");
  return Owned<rdma_cm_id>{id};
}

std::optional<EventChannel::Event> EventChannel::take() const {
  rdma_cm_event* original = nullptr;
  if (library().rdma_get_cm_event(channel_.get(), &original) != 0) return std::nullopt;
  Event event{original->event, original->status, original->id, {}};
  const rdma_conn_param& peer = original->param.conn;
  std::copy_n(static_cast<const std::byte*>(peer.private_data),
              std::min<std::size_t>(peer.private_data_len, event.private_data.size()),
              event.private_data.begin());
  library().rdma_ack_cm_event(original);
  return event;
}

}  // namespace pippin::rdma::verbs
