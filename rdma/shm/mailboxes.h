#pragma once

#include <array>
#include <atomic>

#include "base/spsc_ring.h"
#include "net/socket.h"
#include "rdma/transport.h"

namespace pippin::rdma::shm {

/// One client's view of the shared memory in which a node's clients leave each other messages.
///
/// Each ordered pair of clients has its own ring, so a client that dies while writing a message
/// blocks nobody. A ring's memory is not touched until it is needed. A sleeping client is woken by
/// a datagram.
class Mailboxes {
 public:
  static constexpr std::uint32_t kMostClients = 1024;

  /// The bytes of zeroed memory that `clients` clients need.
  static std::size_t size_for(std::uint32_t clients);

  /// See permit.h.
  static std::atomic<std::uint16_t>& permit_of(std::byte* memory, ClientId client) {
    return reinterpret_cast<Listener*>(memory)[client.index].permit;
  }

  Mailboxes(std::byte* memory, const Membership& membership);

  /// A socket that becomes readable when a message arrives after `prepare_to_sleep`, and stays so
  /// until `silence_bell`.
  int bell() const { return bell_.get(); }
  void silence_bell() const { ::recv(bell(), nullptr, 0, 0); }

  // As in `Transport`.
  bool send(ClientId to, Bytes message);
  bool receive(FunctionRef<void(Bytes)> deliver);
  bool prepare_to_sleep();

 private:
  struct Message {
    std::uint64_t size;
    std::array<std::byte, kMaxMessageSize> bytes;
  };

  static constexpr std::size_t kRingSize = 64;
  using Ring = SpscRing<Message, kRingSize>;

  struct Listener {
    /// A bit for each client that has ever written here.
    alignas(kCacheLine) std::array<std::atomic<std::uint64_t>, kMostClients / 64> senders;
    alignas(kCacheLine) std::atomic<std::uint16_t> permit;

    /// The client's incarnation if it may be asleep, else 0.
    alignas(kCacheLine) std::atomic<std::uint16_t> sleeper;
  };

  Ring& ring(std::size_t from, std::size_t to) const { return rings_[to * clients_ + from]; }
  net::Address bell_of(ClientId client) const;

  /// Calls `visit` on the ring from each client that has ever sent to this one. Returns whether any
  /// call returned true.
  template <class Visit>
  bool any_incoming(Visit visit) const;

  std::size_t self_;
  std::uint16_t incarnation_;
  std::size_t clients_;
  std::uint64_t node_instance_;
  Listener* listeners_;
  Ring* rings_;
  FileDescriptor bell_;
};

}  // namespace pippin::rdma::shm
