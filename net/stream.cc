#include <sys/stat.h>
#include <sys/uio.h>

#include <array>

#include <pippin/net/stream.h>
#include <pippin/sched/sync.h>

#include "net/socket.h"

namespace pippin::net {

struct Stream::State {
  explicit State(Socket connected) : socket{std::move(connected)} {}

  /// Calls `fn` while holding the mutex for reading or for writing, and returns its result.
  template <class Fn>
  auto in_turn(Mutex& direction, Deadline deadline, Fn fn) {
    const auto action = [&] { return &direction == &reading ? "read" : "write"; };
    return explained(action, [&] {
      socket.check_home();
      if (!direction.try_lock_until(deadline)) fail(Errc::kTimedOut, "another fiber took too long");
      const std::scoped_lock turn{std::adopt_lock, direction};
      return fn();
    });
  }

  Mutex reading;
  Mutex writing;
  // Declared last so that it is destroyed first: if a fiber still waits, the socket gives a better
  // error message than the mutexes.
  Socket socket;
};

Stream::Stream(std::unique_ptr<State> state) : state_{std::move(state)} {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

Stream::State& Stream::state() const { return unless_moved_from(state_); }

Socket Socket::of(Stream stream) { return std::move(stream.state().socket); }

Stream Stream::connect(std::string_view where, Deadline deadline) {
  const std::vector<Address> addresses = Address::resolve(where, deadline);
  return Stream{std::make_unique<State>(
      explained([&] { return "connect to " + quote(where); },
                [&] { return Socket::connect(addresses, deadline.time()); }))};
}

Stream Stream::connect(const Address& where, Deadline deadline) {
  return Stream{
      std::make_unique<State>(explained([&] { return "connect to " + quote(where.to_string()); },
                                        [&] {
                                          return Socket::connect({&where, 1}, deadline.time());
                                        }))};
}

std::size_t Stream::read_some(std::span<char> into, Deadline deadline) {
  State& own = state();
  if (into.empty()) return 0;
  return own.in_turn(own.reading, deadline, [&] {
    return own.socket.receive_some(std::as_writable_bytes(into), deadline.time());
  });
}

bool Stream::read(std::span<char> into, Deadline deadline) {
  State& own = state();
  return own.in_turn(own.reading, deadline, [&] {
    return own.socket.receive_all(std::as_writable_bytes(into), deadline.time());
  });
}

void Stream::write(std::string_view bytes, Deadline deadline) {
  State& own = state();
  own.in_turn(own.writing, deadline,
              [&] { own.socket.send_all(std::as_bytes(std::span{bytes}), deadline.time()); });
}

void Stream::write_pieces(std::span<const std::string_view> pieces, Deadline deadline) {
  State& own = state();
  own.in_turn(own.writing, deadline, [&] {
    std::size_t sent = 0;  // How much of the first piece has been sent.
    for (;;) {
      for (; !pieces.empty() && sent >= pieces.front().size(); pieces = pieces.subspan(1)) {
        sent -= pieces.front().size();
      }
      if (pieces.empty()) return;
      std::array<iovec, 32> vectors;
      const std::size_t count = std::min(pieces.size(), vectors.size());
      for (std::size_t i = 0; i < count; ++i) {
        const std::string_view rest = pieces[i].substr(i == 0 ? sent : 0);
        vectors[i] = {const_cast<char*>(rest.data()), rest.size()};
      }
      msghdr message{nullptr, 0, vectors.data(), count, nullptr, 0, 0};
      sent += own.socket.send_message(message, deadline.time());
    }
  });
}

void Stream::shut_down_writing() { ::shutdown(native_handle(), SHUT_WR); }

void Stream::shut_down() { ::shutdown(native_handle(), SHUT_RDWR); }

Address Stream::local_address() const { return state().socket.local_address(); }

Address Stream::peer_address() const { return state().socket.peer_address(); }

int Stream::native_handle() const { return state().socket.fd(); }

namespace {

/// The inode of the Unix socket at `path`, or 0.
ino_t socket_file_at(const std::string& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

void remove_if_dead(const Address& address) {
  const std::string path = path_of(address);
  if (socket_file_at(path) == 0) return;
  // Probe with a datagram socket. A stale file gives ECONNREFUSED, while a live listener gives
  // another error, and never sees a connection.
  const FileDescriptor probe{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  if (::connect(probe.get(), address.get(), address.size()) != 0 && errno == ECONNREFUSED) {
    ::unlink(path.c_str());
  }
}

}  // namespace

struct Listener::State {
  State(Socket bound, const Address& address)
      : socket{std::move(bound)}, path{path_of(address)}, file{socket_file_at(path)} {}
  ~State() {
    if (file != 0 && binder == ::getpid() && socket_file_at(path) == file) ::unlink(path.c_str());
  }

  Socket socket;
  std::string path;
  ino_t file;
  pid_t binder = ::getpid();  // Only this process removes the file, not a forked child.
};

Listener::Listener(std::unique_ptr<State> state) : state_{std::move(state)} {}
Listener::Listener(Listener&& other) noexcept = default;
Listener& Listener::operator=(Listener&& other) noexcept = default;
Listener::~Listener() = default;

Listener::State& Listener::state() const { return unless_moved_from(state_); }

Listener Listener::bind(std::string_view where, const ListenOptions& options) {
  return bind(Address::resolve(where).front(), options);
}

Listener Listener::bind(const Address& where, const ListenOptions& options) {
  remove_if_dead(where);
  Socket socket = explained([&] { return "listen on " + quote(where.to_string()); },
                            [&] { return Socket::bind(where, SOCK_STREAM, options.share_port); });
  return Listener{std::make_unique<State>(std::move(socket), where)};
}

Stream Listener::accept(Deadline deadline) {
  Socket& socket = state().socket;
  return Stream{std::make_unique<Stream::State>(explained(
      [] { return "accept a connection"; }, [&] { return socket.accept(deadline.time()); }))};
}

Address Listener::address() const { return state().socket.local_address(); }

int Listener::native_handle() const { return state().socket.fd(); }

}  // namespace pippin::net
