#pragma once

#include "net/socket.h"

namespace pippin::net {

/// A connection between Pippin's own processes, which notices within seconds that its peer's host
/// has died. Its errors are worded like `Socket`'s.
class ControlStream {
 public:
  explicit ControlStream(Socket socket);

  void send(Bytes bytes, Time deadline) { socket_.send_all(bytes, deadline); }

  /// Fills all of `bytes`.
  void receive(MutableBytes bytes, Time deadline);

  void await_peer() { socket_.await_readable(sched::kNever); }

  /// Passes an open file to another process of this host.
  void send_file(const FileDescriptor& file, Time deadline);
  FileDescriptor receive_file(Time deadline);

  /// Whether the peer, which must be on this host, runs as the same user.
  bool peer_is_same_user() const;

  /// Makes the peer see the end of the stream, even if a forked child holds the socket too.
  void shut_down() noexcept { ::shutdown(fd(), SHUT_RDWR); }

  /// Gives up ownership of the socket, which keeps its keep-alive settings.
  Socket release() { return std::move(socket_); }

  Address local_address() const { return socket_.local_address(); }
  int fd() const { return socket_.fd(); }

 private:
  Socket socket_;
};

}  // namespace pippin::net
