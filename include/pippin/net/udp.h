#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include <pippin/net/packet.h>
#include <pippin/net/stream.h>
#include <pippin/sched/wait_any.h>

namespace pippin::net {

class UdpBackend;

struct Datagram {
  std::size_t size = 0;    ///< How many bytes were stored.
  bool truncated = false;  ///< The buffer was too small, and the rest is lost.
  Address from;
};

/// A socket of the kernel's UDP or of the user-level stack, as `Options::udp` says. It belongs to
/// the core that binds it, where any number of fibers may use it at once. Calls park only the
/// fiber, can be cancelled, and throw `Errc::kTimedOut` at their deadline.
class UdpSocket {
 public:
  /// Port 0 picks a free one. To reach other hosts, bind `0.0.0.0:0` or `[::]:0`.
  static UdpSocket bind(std::string_view where, const ListenOptions& options = {});

  UdpSocket(UdpSocket&& other) noexcept;
  UdpSocket& operator=(UdpSocket&& other) noexcept;
  ~UdpSocket();

  /// From now on it receives only from `peer`, and sends there unless told otherwise.
  void connect(const Address& peer);

  /// Throws `Errc::kInvalidArgument` if `bytes` do not fit in a datagram, and `kUnavailable` if
  /// `to` is unreachable.
  void send(std::span<const std::byte> bytes, const Address& to = {}, Deadline deadline = {});
  void send(std::string_view bytes, const Address& to = {}, Deadline deadline = {}) {
    send(std::as_bytes(std::span{bytes}), to, deadline);
  }

  Datagram receive(std::span<std::byte> into, Deadline deadline = {});
  Datagram receive(std::span<char> into, Deadline deadline = {}) {
    return receive(std::as_writable_bytes(into), deadline);
  }

  // Batches, without copies.

  /// Waits for at least one datagram. Stores the datagrams that have arrived in the first packets
  /// of `into`, and returns those packets. The other packets may lose their bytes.
  std::span<Packet> receive_packets(std::span<Packet> into, Deadline deadline = {});

  /// Gives `packet` a buffer of `size` bytes for the caller to fill, and addresses it to `to`.
  void prepare(Packet& packet, std::size_t size, const Address& to = {});

  /// Sends each packet to its peer, and leaves the packet empty. After an exception, the packets
  /// before the first non-empty packet have been sent.
  void send_packets(std::span<Packet> packets, Deadline deadline = {});

  /// For `wait_any`: ready when a receive would not wait.
  Awaitable awaitable() const;

  Address address() const;

  /// `kernel` or `dpdk`.
  std::string_view backend() const;

  /// For `setsockopt`. On the user-level stack, -1.
  int native_handle() const;

 private:
  explicit UdpSocket(std::unique_ptr<UdpBackend> backend);
  UdpBackend& usable() const;

  std::unique_ptr<UdpBackend> backend_;
};

}  // namespace pippin::net
