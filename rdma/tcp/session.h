#pragma once

#include <set>
#include <vector>

#include <pippin/sched/sync.h>

#include "rdma/node/fabric_server.h"
#include "rdma/shm/mailboxes.h"
#include "rdma/shm/transport.h"
#include "rdma/tcp/wire.h"

namespace pippin::rdma::tcp {

/// Validates a verb request against the region, and converts it to a `Verb`. Throws
/// `Errc::kInvalidArgument`. `body` must be complete, and `result` must have space for the result.
Verb verb_of(const Request& request, const std::byte* body, std::byte* result,
             std::uint64_t region_size);

/// Executes one client's verbs on a core of the node, as a NIC would. It also operates the client's
/// shared-memory mailbox, so that `tcp` and `shm` clients can send each other messages.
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
  // Clients whose mailbox stayed full for the last message sent to them.
  std::set<std::uint16_t> stopped_;
  ByteQueue incoming_;
  std::vector<Verb> gathered_;
  ByteQueue results_;
  Mutex sending_;
};

}  // namespace pippin::rdma::tcp
