#pragma once

#include <array>
#include <optional>

#include "rdma/verbs/ibv/owned.h"

namespace pippin::rdma::verbs {

/// Delivers the connection manager's events for the identifiers that `make_id` created. Never
/// blocks.
class EventChannel {
 public:
  /// A copy of an event that is already acknowledged, so its identifier may be destroyed at once.
  struct Event {
    rdma_cm_event_type type;
    int status;
    rdma_cm_id* id;  ///< For a connection request it is new, and the caller's to own.
    std::array<std::byte, 56> private_data;
  };

  EventChannel();

  int fd() const { return channel_->fd; }
  Owned<rdma_cm_id> make_id() const;
  std::optional<Event> take() const;

 private:
  Owned<rdma_event_channel> channel_;
};

}  // namespace pippin::rdma::verbs
