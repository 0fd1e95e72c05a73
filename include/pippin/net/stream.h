#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include <pippin/net/address.h>

// Sockets whose calls park only the fiber, and can be cancelled. Each belongs to the first core
// that reads, writes or accepts on it. A call that reaches its deadline throws `Errc::kTimedOut`,
// and one on a broken connection `Errc::kConnectionLost`.
namespace pippin::net {

/// A TCP or Unix connection, which the destructor closes. Fibers that read at the same time take
/// turns, a whole call each, and so do fibers that write.
class Stream {
 public:
  /// Tries each address that `where` stands for. Throws `Errc::kUnavailable` if none accepts.
  static Stream connect(std::string_view where, Deadline deadline = std::chrono::seconds{30});
  static Stream connect(const Address& where, Deadline deadline = std::chrono::seconds{30});

  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  /// Waits for some bytes, and returns how many it read: 0 at the end of the stream. If the call
  /// times out or is cancelled, no bytes are lost.
  std::size_t read_some(std::span<char> into, Deadline deadline = {});
  std::size_t read_some(std::span<std::byte> into, Deadline deadline = {}) {
    return read_some(as_text(into), deadline);
  }

  /// Fills all of `into`. Returns false if the stream ends before the first byte, and throws
  /// `Errc::kConnectionLost` if it ends later.
  [[nodiscard]] bool read(std::span<char> into, Deadline deadline = {});
  [[nodiscard]] bool read(std::span<std::byte> into, Deadline deadline = {}) {
    return read(as_text(into), deadline);
  }

  /// Returns once the kernel has all of `bytes`. If it fails, some may have been sent.
  void write(std::string_view bytes, Deadline deadline = {});
  void write(std::span<const std::byte> bytes, Deadline deadline = {}) {
    write(std::string_view{reinterpret_cast<const char*>(bytes.data()), bytes.size()}, deadline);
  }

  /// The same for several pieces, without copying them together.
  void write_pieces(std::span<const std::string_view> pieces, Deadline deadline = {});

  /// The peer reads the end of the stream, and may still write.
  void shut_down_writing();

  /// Ends both directions. A fiber that waits to read gets 0.
  void shut_down();

  Address local_address() const;
  Address peer_address() const;

  /// For `setsockopt`. TCP starts with `TCP_NODELAY`.
  int native_handle() const;

 private:
  friend class Listener;
  friend class Socket;
  struct State;

  explicit Stream(std::unique_ptr<State> state);

  static std::span<char> as_text(std::span<std::byte> bytes) {
    return {reinterpret_cast<char*>(bytes.data()), bytes.size()};
  }
  State& state() const;

  std::unique_ptr<State> state_;
};

struct ListenOptions {
  /// Lets other sockets of this user bind the same port, such as one on each core. The kernel
  /// spreads the connections, or the datagrams, over them.
  bool share_port = false;
};

/// A TCP or Unix socket that accepts connections until it is destroyed.
class Listener {
 public:
  /// Port 0 picks a free port. A Unix listener replaces the socket file of a dead listener, and
  /// removes its own file when it closes. Throws `Errc::kUnavailable`.
  static Listener bind(std::string_view where, const ListenOptions& options = {});
  static Listener bind(const Address& where, const ListenOptions& options = {});

  Listener(Listener&& other) noexcept;
  Listener& operator=(Listener&& other) noexcept;
  ~Listener();

  /// While the process is out of file descriptors, logs that and waits.
  Stream accept(Deadline deadline = {});

  Address address() const;
  int native_handle() const;

 private:
  struct State;

  explicit Listener(std::unique_ptr<State> state);
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace pippin::net
