#pragma once

#include <memory>

#include "net/socket.h"

namespace pippin::net {

/// A connection, in the clear or in TLS, that one fiber may read while another writes. Its errors
/// are worded like `Socket`'s.
class Pipe {
 public:
  enum class Side { kClient, kServer };

  static std::unique_ptr<Pipe> in_the_clear(Socket socket);

  /// TLS 1.3 with a key that is derived from `secret`, and forward secrecy. Each side proves that
  /// it knows the secret, so there are no certificates. Parks. Throws `Errc::kDenied`.
  static std::unique_ptr<Pipe> in_tls(Socket socket, Side side, std::string_view secret,
                                      Time deadline);

  virtual ~Pipe() = default;

  /// Sends as many bytes as fit without parking, and returns how many. The next call must start
  /// with the bytes that were not sent.
  virtual std::size_t offer(Bytes bytes) = 0;

  /// Parks until at least one byte has arrived. Throws `Errc::kConnectionLost` at the end of the
  /// stream.
  virtual std::size_t receive_some(MutableBytes bytes, Time deadline) = 0;

  void await_writable(Time deadline) { socket_.await_writable(deadline); }
  void send_all(Bytes bytes, Time deadline);
  void receive_all(MutableBytes bytes, Time deadline);

  /// Shuts down both directions, which wakes every fiber that waits on the pipe.
  void shut_down() noexcept { ::shutdown(socket_.fd(), SHUT_RDWR); }

 protected:
  explicit Pipe(Socket socket) : socket_{std::move(socket)} {}

  Socket socket_;
};

}  // namespace pippin::net
