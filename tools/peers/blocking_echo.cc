// Round trips of 512 bytes over TCP between two threads that block in the kernel, for a second.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <thread>

#include "base/fail.h"
#include "base/file_descriptor.h"

namespace {

using pippin::FileDescriptor;
using pippin::require;
using Message = std::array<char, 512>;

bool receive(const FileDescriptor& socket, Message& message) {
  return ::recv(socket.get(), message.data(), message.size(), MSG_WAITALL) == std::ssize(message);
}

bool send(const FileDescriptor& socket, const Message& message) {
  return ::send(socket.get(), message.data(), message.size(), 0) == std::ssize(message);
}

FileDescriptor open_socket() {
  FileDescriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

}  // namespace

int main() {
  sockaddr_in place{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* const address = reinterpret_cast<sockaddr*>(&place);
  socklen_t size = sizeof place;
  const FileDescriptor listener = open_socket();
  const FileDescriptor client = open_socket();
  require(::bind(listener.get(), address, size) == 0 && ::listen(listener.get(), 1) == 0 &&
              ::getsockname(listener.get(), address, &size) == 0 &&
              ::connect(client.get(), address, size) == 0,
          "cannot connect on loopback");
  const std::jthread server{[&] {
    const FileDescriptor socket{::accept(listener.get(), nullptr, nullptr)};
    for (Message message; receive(socket, message) && send(socket, message);) {
    }
  }};

  long trips = 0;
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds{1};
  for (Message message{}; std::chrono::steady_clock::now() < end; ++trips) {
    require(send(client, message) && receive(client, message), "the server has gone");
  }
  ::shutdown(client.get(), SHUT_WR);
  fmt::print("{{\"ops_per_second\": {}}}\n", trips);
}
