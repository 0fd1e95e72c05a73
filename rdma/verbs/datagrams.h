#pragma once

#include <array>

#include "base/mapping.h"
#include "rdma/transport.h"
#include "rdma/verbs/address_book.h"
#include "rdma/verbs/completion_queue.h"

namespace pippin::rdma::verbs {

/// Messages between cores, over one unreliable-datagram queue pair each. Reliable connections would
/// take a queue pair for every two cores of the cluster, and overflow the device's cache.
class Datagrams {
 public:
  /// How many messages can queue up while the core is busy. The device drops any more.
  static constexpr std::uint32_t kReceives = 1024;

  Datagrams(runtime::Core& core, const Domain& domain, const Path& path, DatagramKey key,
            ClientId self);

  std::uint32_t queue_pair_number() const { return queue_pair_.handle->qp_num; }

  // As in `Transport`.
  bool send(ClientId to, AddressBook::Destination destination, Bytes message);
  bool receive(FunctionRef<void(Bytes)> deliver);
  bool prepare_to_sleep() noexcept { return post_error_ == 0 && completions_.prepare_to_sleep(); }

 private:
  static constexpr std::uint32_t kSends = 128;
  static constexpr std::uint32_t kSendsPerCompletion = kSends / 4;

  /// A datagram's header. It names the receiver, because a queue pair number may be reused by
  /// another client.
  struct Label {
    std::uint32_t tag;
    ClientId to;

    bool operator==(const Label&) const = default;
  };

  struct Datagram {
    Label label;
    std::array<std::byte, kMaxMessageSize> message;
  };
  static_assert(sizeof(Datagram) <= 256, "a datagram must fit the smallest MTU");

  /// A receive buffer. The device puts a routing header, or space for one, before the payload.
  struct alignas(kCacheLine) Arrival {
    std::array<std::byte, sizeof(ibv_grh)> routing_header;
    Datagram datagram;
  };

  struct Buffers {
    std::array<Arrival, kReceives> arrivals;
    std::array<Datagram, kSends> departures;
  };

  Buffers& buffers() const { return *reinterpret_cast<Buffers*>(memory_.data()); }
  void make_ready(const Path& path);
  void post_receives(std::span<const std::uint64_t> arrivals);

  DatagramKey key_;
  ClientId self_;
  std::uint64_t sent_ = 0;
  std::uint64_t sends_completed_ = 0;
  // `send` must not throw, so it leaves its error here for `receive` to throw.
  int post_error_ = 0;
  Mapping memory_;
  Owned<ibv_mr> region_;
  CompletionQueue completions_;
  QueuePair queue_pair_;
};

}  // namespace pippin::rdma::verbs
