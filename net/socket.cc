#include "net/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cerrno>

#include "runtime/log.h"

namespace pippin::net {
namespace {

using namespace std::chrono_literals;
using runtime::io_failure;
using runtime::Reactor;

Address address_from(int socket, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  if (query(socket, reinterpret_cast<sockaddr*>(&storage), &size) != 0) return {};
  return {reinterpret_cast<sockaddr*>(&storage), size};
}

void log_shortage(int number) {
  static std::atomic<Time> quiet_until{};
  if (Clock::now() < quiet_until.load()) return;
  quiet_until = Clock::now() + 10s;
  runtime::log("connections wait to be accepted: {}", io_failure(number));
}

}  // namespace

Socket::Socket(Socket&& other) noexcept : fd_{std::move(other.fd_)}, history_{other.history_} {}

Socket::~Socket() {
  require(calls_ == 0 || home_.is_inherited(),
          "a socket was destroyed while a fiber used it; shut it down or cancel that fiber, and "
          "join it first");
}

Socket Socket::open(int family, int type) {
  // Start the reactor first: it needs a descriptor too, and it raises the descriptor limit.
  runtime::Core::here().reactor();
  Socket socket{FileDescriptor{::socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)}};
  if (!socket.fd_) fail(Errc::kUnavailable, "{}", io_failure(errno));
  // Sockets accepted from a listener inherit TCP_NODELAY.
  if (family != AF_UNIX && type == SOCK_STREAM) socket.set_option(IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

Socket Socket::connect(std::span<const Address> addresses, Time deadline) {
  int error = EADDRNOTAVAIL;
  for (; !addresses.empty(); addresses = addresses.subspan(1)) {
    // Split the remaining time, so that an address that never answers leaves time for the others.
    const Time now = Clock::now();
    const Duration share = (std::max(deadline, now) - now) / std::ssize(addresses);
    try {
      Socket socket = open(addresses.front().family(), SOCK_STREAM);
      error = socket.try_connect(addresses.front(), sched::after(now, share));
      if (error == 0) return socket;
    } catch (const Error&) {
      // Otherwise go on: the next address may be of a family that this host supports.
      if (addresses.size() == 1) throw;
    }
  }
  if (error == ETIME) fail_transfer(Reactor::kPastDeadline);
  fail(Errc::kUnavailable, "{}", io_failure(error));
}

int Socket::try_connect(const Address& address, Time deadline) {
  while (::connect(fd(), address.get(), address.size()) != 0) {
    if (errno == EAGAIN) {  // A local listener's backlog is full.
      if (Clock::now() >= deadline) return ETIME;
      sleep_for(1ms);
      continue;
    }
    if (errno != EINPROGRESS) return errno;
    const long result = perform(Kind::kAwaitWritable, nullptr, 0, deadline);
    if (result < 0) return static_cast<int>(-result);
    int error = 0;
    socklen_t size = sizeof error;
    ::getsockopt(fd(), SOL_SOCKET, SO_ERROR, &error, &size);
    return error;
  }
  return 0;
}

Socket Socket::bind(const Address& address, int type, bool share_port) {
  constexpr int kLongestBacklog = 65'535;  // The kernel cuts it to net.core.somaxconn.
  Socket socket = open(address.family(), type);
  if (type == SOCK_STREAM) socket.set_option(SOL_SOCKET, SO_REUSEADDR, 1);
  if (share_port) socket.set_option(SOL_SOCKET, SO_REUSEPORT, 1);
  if (::bind(socket.fd(), address.get(), address.size()) != 0 ||
      (type == SOCK_STREAM && ::listen(socket.fd(), kLongestBacklog) != 0)) {
    fail(Errc::kUnavailable, "{}", io_failure(errno));
  }
  return socket;
}

Socket Socket::accept(Time deadline) {
  check_home();
  const Call call{++calls_};
  // Yield now and then: under a flood of connections, this fiber would never park.
  constexpr std::uint64_t kAcceptsPerYield = 64;
  if (runtime::Core::here().random().below(kAcceptsPerYield) == 0) yield();
  for (;;) {
    sched::Scheduler::here().check_may_park();
    FileDescriptor accepted{::accept4(fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (accepted) return Socket{std::move(accepted)};
    const int error = errno;
    if (error == EAGAIN) {
      await_readable(deadline);
    } else if (error == EINVAL || error == EBADF) {
      fail(Errc::kUnavailable, "it no longer listens");
    } else if (error != ECONNABORTED) {  // Any other error is temporary.
      log_shortage(error);
      if (Clock::now() >= deadline) fail_transfer(Reactor::kPastDeadline);
      sleep_for(10ms);
    }
  }
}

bool Socket::receive_all(MutableBytes bytes, Time deadline) {
  for (MutableBytes rest = bytes; !rest.empty();) {
    const std::size_t received = receive_some(rest, deadline);
    if (received == 0 && rest.size() == bytes.size()) return false;
    if (received == 0) fail(Errc::kConnectionLost, "it closed the connection in mid-message");
    rest = rest.subspan(received);
  }
  return true;
}

void Socket::fail_transfer(long result) {
  if (result == Reactor::kPastDeadline) fail(Errc::kTimedOut, "the peer did not act in time");
  fail(result == -EMSGSIZE ? Errc::kInvalidArgument : Errc::kConnectionLost, "{}",
       io_failure(static_cast<int>(-result)));
}

void Socket::set_option(int level, int name, int value) const {
  ::setsockopt(fd(), level, name, &value, sizeof value);
}

Address Socket::local_address() const { return address_from(fd(), ::getsockname); }

Address Socket::peer_address() const { return address_from(fd(), ::getpeername); }

}  // namespace pippin::net
