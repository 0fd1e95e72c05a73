#include <pippin/net/udp.h>

#include "net/socket.h"

namespace pippin::net {

struct UdpSocket::State {
  explicit State(Socket bound) : socket{std::move(bound)} {}

  Socket socket;
};

UdpSocket::UdpSocket(std::unique_ptr<State> state) : state_{std::move(state)} {}
UdpSocket::UdpSocket(UdpSocket&& other) noexcept = default;
UdpSocket& UdpSocket::operator=(UdpSocket&& other) noexcept = default;
UdpSocket::~UdpSocket() = default;

UdpSocket::State& UdpSocket::state() const { return unless_moved_from(state_); }

UdpSocket UdpSocket::bind(std::string_view where, const ListenOptions& options) {
  const Address address = Address::resolve(where).front();
  if (address.family() == AF_UNIX) {
    fail(Errc::kInvalidArgument, "UDP cannot bind {}; give an IP address", quote(where));
  }
  return UdpSocket{std::make_unique<State>(
      explained([&] { return "bind UDP to " + quote(where); },
                [&] { return Socket::bind(address, SOCK_DGRAM, options.share_port); }))};
}

void UdpSocket::send(std::string_view bytes, const Address& to, Deadline deadline) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{const_cast<sockaddr*>(to.get()), to.size(), &data, 1, nullptr, 0, 0};
  try {
    state().socket.send_message(message, deadline.time());
  } catch (const Error& error) {
    const auto code = static_cast<Errc>(error.code().value());
    fail(code == Errc::kConnectionLost ? Errc::kUnavailable : code,
         "cannot send {} bytes to {}: {}", bytes.size(), to.to_string(), error.what());
  }
}

Datagram UdpSocket::receive(std::span<char> into, Deadline deadline) {
  sockaddr_storage from{};
  iovec data{into.data(), into.size()};
  msghdr message{&from, sizeof from, &data, 1, nullptr, 0, 0};
  const std::size_t size =
      explained([] { return "receive a datagram"; },
                [&] { return state().socket.receive_message(message, deadline.time()); });
  return {.size = size,
          .truncated = (message.msg_flags & MSG_TRUNC) != 0,
          .from = {reinterpret_cast<const sockaddr*>(&from), message.msg_namelen}};
}

Address UdpSocket::address() const { return state().socket.local_address(); }

int UdpSocket::native_handle() const { return state().socket.fd(); }

}  // namespace pippin::net
