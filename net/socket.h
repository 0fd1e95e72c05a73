#pragma once

#include <sys/socket.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/file_descriptor.h"
#include "runtime/core.h"
#include "runtime/host_port.h"

// Stream sockets for set-up and control. Their calls park the fiber, and can be cancelled.
namespace pippin::net {

/// Where a socket is: an IP address and port, or a name on this host.
class Address {
 public:
  Address() = default;
  Address(const sockaddr* address, socklen_t size);

  /// Every address of a host. Blocks the core while a name is looked up.
  static std::vector<Address> resolve(const runtime::HostPort& where);

  /// A name in Linux's abstract namespace, which leaves no file behind. At most 107 bytes.
  static Address local(std::string_view name);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }
  int family() const { return storage_.ss_family; }

  /// Whether only this host can reach it.
  bool is_loopback() const;

  /// For an IP address.
  runtime::HostPort host_port() const;

 private:
  sockaddr_storage storage_{};
  socklen_t size_ = 0;
};

/// A connected socket. It fails with `Errc::kConnectionLost` or `Errc::kTimedOut`, and a message
/// that is a clause for the caller to build on.
class Stream {
 public:
  Stream(runtime::Core& core, FileDescriptor socket);

  /// Connects to the first of `addresses` that accepts. Throws `Errc::kUnavailable` if none does.
  static Stream connect(runtime::Core& core, const std::vector<Address>& addresses, Time deadline);

  void send(Bytes bytes, Time deadline);

  /// Fills all of `bytes`.
  void receive(MutableBytes bytes, Time deadline);

  /// Passes an open file to another process of this host.
  void send_file(const FileDescriptor& file, Time deadline);
  FileDescriptor receive_file(Time deadline);

  /// Whether the peer, which must be on this host, runs as the same user.
  bool peer_is_same_user() const;

  /// Makes the peer see the end of the stream, even if a forked child holds the socket too.
  void shut_down() noexcept;

  Address local_address() const;
  Address peer_address() const;
  int fd() const { return socket_.get(); }

 private:
  /// Repeats a system call until it moves some bytes, parking for `events` in between.
  std::size_t transfer(short events, Time deadline, FunctionRef<ssize_t()> call);

  runtime::Core* core_;
  FileDescriptor socket_;
};

class Listener {
 public:
  /// Throws `Errc::kUnavailable`, with a clause like those of `Stream`.
  Listener(runtime::Core& core, const Address& address);

  Stream accept();

  /// With the port that the kernel chose, if port 0 was asked for.
  Address address() const;

 private:
  runtime::Core* core_;
  FileDescriptor socket_;
};

}  // namespace pippin::net
