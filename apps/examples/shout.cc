// Usage: shout [ADDRESS]    Answers each datagram with the same in capitals, on every core.
// With PIPPIN_UDP=dpdk://..., and an address such as 0.0.0.0:7000, it bypasses the kernel.

#include <array>
#include <cctype>
#include <iostream>

#include <pippin/pippin.h>

namespace net = pippin::net;

namespace {

void shout(net::UdpSocket& socket) {
  std::array<net::Packet, 64> room;
  for (;;) {
    const std::span<net::Packet> packets = socket.receive_packets(room);
    for (const net::Packet& packet : packets) {
      for (std::byte& letter : packet.bytes()) {
        letter = static_cast<std::byte>(std::toupper(std::to_integer<int>(letter)));
      }
    }
    try {
      socket.send_packets(packets);  // Each goes back where it came from, in the same buffer.
    } catch (const pippin::Error& error) {
      std::cerr << error.what() << '\n';  // There is no way back to some sender.
    }
  }
}

void listen_on_every_core(const char* where) {
  auto first = net::UdpSocket::bind(where, {.share_port = true});
  const std::string address = first.address().to_string();
  std::cout << first.backend() << " listening on " << address << std::endl;
  pippin::on_each_core([&] {
    auto own = pippin::this_core() == 0 ? std::move(first)
                                        : net::UdpSocket::bind(address, {.share_port = true});
    shout(own);
  });
}

}  // namespace

int main(int argc, char** argv) try {
  pippin::run({.stop_on_signal = true}, [&] { listen_on_every_core(argc > 1 ? argv[1] : "7000"); });
} catch (const pippin::Error& error) {
  std::cerr << error.what() << '\n';
  return error.code() == pippin::Errc::kInterrupted ? 0 : 1;
}
