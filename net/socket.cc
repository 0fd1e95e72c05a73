#include "net/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <memory>

#include "base/fail.h"
#include "base/text.h"

namespace pippin::net {
namespace {

using namespace std::chrono_literals;

FileDescriptor open_socket(const Address& address) {
  return FileDescriptor{::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

void set_option(int socket, int level, int name, int value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

Address address_from(int socket, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  query(socket, reinterpret_cast<sockaddr*>(&storage), &size);
  return {reinterpret_cast<sockaddr*>(&storage), size};
}

/// Returns 0, or the `errno` of the failure.
int try_connect(runtime::Core& core, int socket, const Address& address, Time deadline) {
  while (::connect(socket, address.get(), address.size()) != 0) {
    if (errno == EAGAIN) {  // A local listener's backlog is full.
      if (core.now() >= deadline) return ETIMEDOUT;
      sleep_for(1ms);
      continue;
    }
    if (errno != EINPROGRESS) return errno;
    if (!core.poller().wait_for(socket, POLLOUT, deadline)) return ETIMEDOUT;
    int error = 0;
    socklen_t size = sizeof error;
    ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
    return error;
  }
  return 0;
}

/// One byte with room for one descriptor beside it.
struct FileMessage {
  FileMessage() = default;
  FileMessage(const FileMessage&) = delete;
  FileMessage& operator=(const FileMessage&) = delete;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

}  // namespace

Address::Address(const sockaddr* address, socklen_t size) : size_{size} {
  std::memcpy(&storage_, address, size);
}

std::vector<Address> Address::resolve(const runtime::HostPort& where) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const std::string port = std::to_string(where.port);
  if (const int error = ::getaddrinfo(where.host.c_str(), port.c_str(), &hints, &first)) {
    fail(Errc::kUnavailable, "cannot look up the host {}: {}; check its name, or give its address",
         quote(where.host), ::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{first, ::freeaddrinfo};
  std::vector<Address> addresses;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    addresses.emplace_back(each->ai_addr, each->ai_addrlen);
  }
  return addresses;
}

Address Address::local(std::string_view name) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  require(name.size() < sizeof address.sun_path, "a local socket's name is too long");
  name.copy(&address.sun_path[1], name.size());
  return {reinterpret_cast<const sockaddr*>(&address),
          static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size())};
}

bool Address::is_loopback() const {
  if (family() == AF_INET) {
    const in_addr& host = reinterpret_cast<const sockaddr_in&>(storage_).sin_addr;
    return ntohl(host.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  if (family() == AF_INET6) {
    const in6_addr& host = reinterpret_cast<const sockaddr_in6&>(storage_).sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(&host) ||
           (IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr[12] == IN_LOOPBACKNET);
  }
  return family() == AF_UNIX;
}

runtime::HostPort Address::host_port() const {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(get(), size_, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), parse_integer<std::uint16_t>(port.data()).value_or(0)};
}

Stream::Stream(runtime::Core& core, FileDescriptor socket)
    : core_{&core}, socket_{std::move(socket)} {
  if (local_address().family() == AF_UNIX) return;
  set_option(fd(), IPPROTO_TCP, TCP_NODELAY, 1);
  // A host that loses power sends nothing; probes notice within about five seconds.
  set_option(fd(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(fd(), IPPROTO_TCP, TCP_KEEPIDLE, 2);
  set_option(fd(), IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(fd(), IPPROTO_TCP, TCP_KEEPCNT, 3);
  set_option(fd(), IPPROTO_TCP, TCP_USER_TIMEOUT, 5'000);  // No probe follows unacknowledged data.
}

Stream Stream::connect(runtime::Core& core, const std::vector<Address>& addresses, Time deadline) {
  int error = EADDRNOTAVAIL;
  for (const Address& address : addresses) {
    FileDescriptor socket = open_socket(address);
    error = socket ? try_connect(core, socket.get(), address, deadline) : errno;
    if (error == 0) return {core, std::move(socket)};
  }
  fail(Errc::kUnavailable, "{}", to_lower(describe_errno(error)));
}

std::size_t Stream::transfer(short events, Time deadline, FunctionRef<ssize_t()> call) {
  for (;;) {
    const ssize_t moved = call();
    if (moved > 0) return static_cast<std::size_t>(moved);
    if (moved == 0) fail(Errc::kConnectionLost, "it closed the connection");
    if (errno != EAGAIN) fail(Errc::kConnectionLost, "{}", to_lower(describe_errno(errno)));
    if (!core_->poller().wait_for(fd(), events, deadline)) {
      fail(Errc::kTimedOut, "it did not answer in time");
    }
  }
}

void Stream::send(Bytes bytes, Time deadline) {
  const auto call = [&] { return ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL); };
  while (!bytes.empty()) bytes = bytes.subspan(transfer(POLLOUT, deadline, call));
}

void Stream::receive(MutableBytes bytes, Time deadline) {
  const auto call = [&] { return ::recv(fd(), bytes.data(), bytes.size(), 0); };
  while (!bytes.empty()) bytes = bytes.subspan(transfer(POLLIN, deadline, call));
}

void Stream::send_file(const FileDescriptor& file, Time deadline) {
  FileMessage message;
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int number = file.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  transfer(POLLOUT, deadline, [&] { return ::sendmsg(fd(), &message.header, MSG_NOSIGNAL); });
}

FileDescriptor Stream::receive_file(Time deadline) {
  FileMessage message;
  transfer(POLLIN, deadline, [&] { return ::recvmsg(fd(), &message.header, MSG_CMSG_CLOEXEC); });
  const cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) {
    fail(Errc::kConnectionLost, "no file descriptor arrived, so ulimit -n may be too low");
  }
  return FileDescriptor{load<int>(reinterpret_cast<const std::byte*>(CMSG_DATA(rights)))};
}

bool Stream::peer_is_same_user() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == ::geteuid();
}

void Stream::shut_down() noexcept { ::shutdown(fd(), SHUT_RDWR); }

Address Stream::local_address() const { return address_from(fd(), ::getsockname); }

Address Stream::peer_address() const { return address_from(fd(), ::getpeername); }

Listener::Listener(runtime::Core& core, const Address& address)
    : core_{&core}, socket_{open_socket(address)} {
  if (socket_) set_option(socket_.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (!socket_ || ::bind(socket_.get(), address.get(), address.size()) != 0 ||
      ::listen(socket_.get(), SOMAXCONN) != 0) {
    fail(Errc::kUnavailable, "{}", to_lower(describe_errno(errno)));
  }
}

Stream Listener::accept() {
  for (;;) {
    FileDescriptor socket{::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (socket) return {*core_, std::move(socket)};
    if (errno == EAGAIN) {
      core_->poller().wait_for(socket_.get(), POLLIN, sched::kNever);
    } else {
      sleep_for(10ms);  // Out of descriptors, or the peer gave up. Either passes.
    }
  }
}

Address Listener::address() const { return address_from(socket_.get(), ::getsockname); }

}  // namespace pippin::net
