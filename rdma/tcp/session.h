#pragma once

#include <set>
#include <vector>

#include <pippin/sched/sync.h>

#include "rdma/node/fabric_server.h"
#include "rdma/shm/mailboxes.h"
#include "rdma/shm/transport.h"
#include "rdma/tcp/wire.h"

namespace pippin::rdma::tcp {

/// Checks an order for a verb against the region, and makes the verb. Throws
/// `Errc::kInvalidArgument`. `body` is whole, and `result` has room.
Verb verb_of(const Request& request, const std::byte* body, std::byte* result,
             std::uint64_t region_size);

/// What a core of the node does for one client, as its NIC would. It keeps the client's mailbox
/// too, so that clients on `tcp` and on `shm` reach each other alike.
class Session {
 public:
  Session(net::Pipe& pipe, const shm::Memory& memory, const Membership& membership,
          FabricServer::Answer answer);

  /// Ends by throwing. None of the client's verbs lands after that.
  [[noreturn]] void run();

 private:
  [[noreturn]] void serve_requests();
  [[noreturn]] void forward_mail();
  void take_request(const Request& request, const std::byte* body);
  void post(ClientId to, Bytes message);
  void execute_gathered();
  void send_frame(Frame::Kind kind, Bytes body);
  void send(Bytes bytes);

  net::Pipe& pipe_;
  std::byte* region_;
  std::uint64_t region_size_;
  FabricServer::Answer answer_;
  shm::Mailboxes mailboxes_;
  std::set<std::uint16_t> stopped_;  // The clients that did not take their last message.
  ByteQueue incoming_;
  std::vector<Verb> gathered_;
  ByteQueue results_;
  Mutex sending_;
};

}  // namespace pippin::rdma::tcp
