#pragma once

#include <array>
#include <deque>
#include <map>

#include "base/mapping.h"
#include "rdma/transport.h"
#include "rdma/verbs/core_port.h"
#include "rdma/verbs/link.h"

namespace pippin::rdma::verbs {

/// Messages between cores, over one unreliable-datagram queue pair for each core. Reliable
/// connections would take a queue pair for every two cores of the cluster, and overflow the
/// device's cache. All of a core's connections share the pair, each with a `Mailbox`.
class Datagrams final : CorePort::Receiver {
 public:
  /// How many messages can queue up while the core is busy. The device drops any more.
  static constexpr std::uint32_t kReceives = 1024;

  /// Another core's pair.
  struct Destination {
    ibv_ah* handle = nullptr;  ///< Null if the client is gone, or out of reach.
    std::uint32_t queue_pair = 0;
    std::uint32_t queue_key = 0;
  };

  /// The messages of one client of one memory node.
  class Mailbox {
   public:
    /// `tag` is a secret of the node's clients.
    Mailbox(Datagrams& datagrams, std::uint32_t tag, ClientId self);
    Mailbox(const Mailbox&) = delete;
    Mailbox& operator=(const Mailbox&) = delete;
    ~Mailbox();

    // As in `Transport`.
    bool send(ClientId to, Destination destination, Bytes message) {
      return datagrams_.send({tag_, to}, destination, message);
    }
    bool receive(FunctionRef<void(Bytes)> deliver);
    bool prepare_to_sleep() noexcept;

   private:
    friend Datagrams;

    struct Waiting {
      std::uint64_t buffer;
      std::size_t size;
    };

    Datagrams& datagrams_;
    std::uint32_t tag_;
    ClientId self_;
    std::deque<Waiting> waiting_;
  };

  /// The core's pair in the partition of `path`. Parks.
  static std::shared_ptr<Datagrams> of(const std::shared_ptr<CorePort>& port, const Path& path);

  Datagrams(std::shared_ptr<CorePort> port, const Path& path);

  const Domain& domain() const { return port_->domain(); }
  std::uint32_t queue_pair_number() const { return pair_.handle().qp_num; }
  std::uint32_t queue_key() const { return queue_key_; }

  /// The handle for sends by this path. The first call for a path calls `resolve`, and parks.
  ibv_ah* handle_for(const ibv_ah_attr& path, FunctionRef<void()> resolve);

 private:
  static constexpr std::uint32_t kSends = 128;
  static constexpr std::uint32_t kSendsPerCompletion = kSends / 4;

  /// A datagram's header, which names its mailbox.
  struct Label {
    std::uint64_t bits() const { return std::bit_cast<std::uint64_t>(*this); }

    std::uint32_t tag;
    ClientId to;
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
  bool send(Label label, Destination destination, Bytes message);
  void complete(const ibv_wc& completion) noexcept override;
  void post_receives() noexcept;
  void note_failure(std::string_view why) noexcept;

  std::shared_ptr<CorePort> port_;
  std::uint32_t queue_key_;
  std::uint64_t sent_ = 0;
  std::uint64_t sends_completed_ = 0;
  std::string failure_;                 // Every mailbox throws it when it is next polled.
  std::vector<std::uint64_t> emptied_;  // The receive buffers that are to be posted again.
  std::unordered_map<std::uint64_t, Mailbox*> mailboxes_;  // By the bits of their labels.

  // One address handle for each port of the cluster. None is ever removed, since a send in flight
  // may refer to it.
  using Route = std::tuple<Ip, std::uint16_t, std::uint8_t, std::uint8_t, std::uint8_t>;
  std::map<Route, Owned<ibv_ah>> handles_;

  Mapping memory_;
  Owned<ibv_mr> region_;
  CorePort::Pair pair_;
};

}  // namespace pippin::rdma::verbs
