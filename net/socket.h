#pragma once

#include <span>

#include "base/bytes.h"
#include "base/fail.h"
#include "base/file_descriptor.h"
#include "net/address.h"
#include "runtime/core.h"

namespace pippin::net {

class Stream;

/// A socket on its core's reactor, the common base of streams, listeners, UDP and control
/// connections.
///
/// Its error messages are clauses, such as "it closed the connection", for the caller to put in a
/// sentence (see `explained`). A missed deadline throws `Errc::kTimedOut`. A socket may be moved
/// only while no call is in progress.
class Socket {
 public:
  /// The descriptor must not block.
  explicit Socket(FileDescriptor fd) : fd_{std::move(fd)} {}
  Socket(Socket&& other) noexcept;
  ~Socket();

  // These throw `Errc::kUnavailable`.

  /// Connects to the first of `addresses` that accepts.
  static Socket connect(std::span<const Address> addresses, Time deadline);

  /// A `SOCK_STREAM` socket also listens.
  static Socket bind(const Address& address, int type, bool share_port = false);

  Socket accept(Time deadline);

  static Socket of(Stream stream);

  /// Detaches the socket from this core's reactor, so that any core may use the result.
  Socket leave_core() && {
    runtime::Core::here().reactor().forget(fd(), history_);
    return std::move(*this);
  }

  // These throw `Errc::kConnectionLost`.

  /// Returns 0 at the end of the stream.
  std::size_t receive_some(MutableBytes bytes, Time deadline) {
    return transfer(Kind::kReceive, bytes.data(), bytes.size(), deadline);
  }

  /// Fills all of `bytes`, or returns false if the stream ends before the first byte.
  bool receive_all(MutableBytes bytes, Time deadline);

  std::size_t send_some(Bytes bytes, Time deadline) {
    return transfer(Kind::kSend, const_cast<std::byte*>(bytes.data()), bytes.size(), deadline);
  }

  void send_all(Bytes bytes, Time deadline) {
    while (!bytes.empty()) bytes = bytes.subspan(send_some(bytes, deadline));
  }

  std::size_t receive_message(msghdr& message, Time deadline) {
    return transfer(Kind::kReceiveMessage, &message, 0, deadline);
  }
  std::size_t send_message(msghdr& message, Time deadline) {
    return transfer(Kind::kSendMessage, &message, 0, deadline);
  }
  void await_readable(Time deadline) { transfer(Kind::kAwaitReadable, nullptr, 0, deadline); }
  void await_writable(Time deadline) { transfer(Kind::kAwaitWritable, nullptr, 0, deadline); }

  /// Throws `Errc::kMisuse` if another core has already used the socket.
  void check_home() const { home_.check("a socket"); }

  void set_option(int level, int name, int value) const;
  Address local_address() const;
  Address peer_address() const;
  int fd() const { return fd_.get(); }

 private:
  using Kind = runtime::IoRequest::Kind;

  /// Counts a call that may park, so that `~Socket` can detect a call still in progress.
  struct Call {
    ~Call() { --count; }
    unsigned& count;
  };

  static Socket open(int family, int type);
  [[noreturn]] static void fail_transfer(long result);

  /// Returns 0, or the `errno` of the failure.
  int try_connect(const Address& address, Time deadline);

  long perform(Kind kind, void* data, std::size_t size, Time deadline) {
    check_home();
    const Call call{++calls_};
    const runtime::IoRequest request{kind, fd(), data,
                                     std::min(size, runtime::IoRequest::kLargestTransfer)};
    return runtime::Core::of_thread()->reactor().perform(request, history_, deadline);
  }

  std::size_t transfer(Kind kind, void* data, std::size_t size, Time deadline) {
    const long result = perform(kind, data, size, deadline);
    if (result < 0) [[unlikely]]
      fail_transfer(result);
    return static_cast<std::size_t>(result);
  }

  FileDescriptor fd_;
  unsigned calls_ = 0;
  runtime::IoHistory history_;
  sched::Home home_;
};

/// Returns `fn()`. If `fn` throws an `Error`, rethrows it with "cannot `action()`: " before its
/// message.
template <class Action, class Fn>
auto explained(Action action, Fn fn) {
  try {
    return fn();
  } catch (const Error& error) {
    fail(code_of(error), "cannot {}: {}", action(), error.what());
  }
}

/// Returns `*state`, or throws `Errc::kMisuse` if its owner was moved from.
template <class State>
State& unless_moved_from(const std::unique_ptr<State>& state) {
  if (!state) fail(Errc::kMisuse, "this socket was moved from");
  return *state;
}

}  // namespace pippin::net
