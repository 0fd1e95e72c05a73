#pragma once

#include <pippin/error.h>

#include "base/bytes.h"
#include "net/control.h"

namespace pippin::net {

/// The version of everything that a memory node and its clients send each other.
inline constexpr std::uint16_t kProtocolVersion = 2;

/// The control connection between a memory node and a client. Each message is one plain struct
/// behind a header with a magic number and the version. Errors are worded like `Socket`'s.
class Channel {
 public:
  /// Each message must get through within `timeout`.
  Channel(Socket socket, Duration timeout);

  template <Plain Message>
  void send(const Message& message) {
    send_frame(0, bytes_of(message));
  }

  /// Sends the message if that needs no wait, and reports no failure.
  template <Plain Message>
  void try_to_send(const Message& message) noexcept {
    try_to_send_frame(bytes_of(message));
  }

  /// If the peer called `refuse` instead of sending, throws the peer's error.
  template <Plain Message>
  Message receive() {
    Message message{};
    receive_frame(mutable_bytes_of(message));
    return message;
  }

  /// Sends an error in place of the message that the peer expects, if the peer still listens.
  void refuse(const Error& error);

  /// Parks, with no deadline, until the peer sends something or disconnects.
  void await_peer();

  ControlStream& stream() { return stream_; }
  Time deadline() const { return sched::after(Clock::now(), timeout_); }

 private:
  void send_frame(std::uint16_t error, Bytes payload);
  void try_to_send_frame(Bytes payload) noexcept;
  void receive_frame(MutableBytes payload);

  ControlStream stream_;
  Duration timeout_;
};

}  // namespace pippin::net
