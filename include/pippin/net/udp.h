#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include <pippin/net/stream.h>

namespace pippin::net {

struct Datagram {
  std::size_t size = 0;    ///< How many bytes were stored.
  bool truncated = false;  ///< The buffer was too small, and the rest is lost.
  Address from;
};

/// The kernel's UDP. It follows the rules of `Stream`, but any number of fibers may use it at once.
class UdpSocket {
 public:
  /// Port 0 picks a free one. To reach other hosts, bind `0.0.0.0:0` or `[::]:0`.
  static UdpSocket bind(std::string_view where, const ListenOptions& options = {});

  UdpSocket(UdpSocket&& other) noexcept;
  UdpSocket& operator=(UdpSocket&& other) noexcept;
  ~UdpSocket();

  /// Throws `Errc::kInvalidArgument` if `bytes` fit in no datagram, and `kUnavailable` if there is
  /// no way to `to`.
  void send(std::string_view bytes, const Address& to, Deadline deadline = {});
  void send(std::span<const std::byte> bytes, const Address& to, Deadline deadline = {}) {
    send(std::string_view{reinterpret_cast<const char*>(bytes.data()), bytes.size()}, to, deadline);
  }

  Datagram receive(std::span<char> into, Deadline deadline = {});
  Datagram receive(std::span<std::byte> into, Deadline deadline = {}) {
    return receive(std::span{reinterpret_cast<char*>(into.data()), into.size()}, deadline);
  }

  Address address() const;
  int native_handle() const;

 private:
  struct State;

  explicit UdpSocket(std::unique_ptr<State> state);
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace pippin::net
