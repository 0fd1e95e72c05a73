#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <pippin/sched/time.h>

struct sockaddr;

namespace pippin::net {

/// Where a socket is. In text it is `HOST:PORT`, `[IPV6]:PORT`, a bare `PORT` on loopback,
/// `unix:PATH`, or `unix:@NAME` in Linux's abstract namespace.
class Address {
 public:
  Address() = default;
  Address(const sockaddr* address, unsigned size);

  /// Every address that `text` stands for; at least one. A name is looked up off the core, while
  /// the fiber parks. Throws `Errc::kInvalidArgument`, `kUnavailable` or `kTimedOut`.
  static std::vector<Address> resolve(std::string_view text,
                                      Deadline deadline = std::chrono::seconds{30});

  /// The address in numeric form, which `resolve` accepts.
  std::string to_string() const;

  /// 0 for a Unix socket.
  std::uint16_t port() const;

  /// Whether only this host can reach it.
  bool is_loopback() const;

  // For passing the address to system calls.
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(storage_.data()); }
  unsigned size() const { return size_; }
  int family() const;

  bool operator==(const Address&) const = default;

 private:
  alignas(8) std::array<std::byte, 128> storage_{};
  unsigned size_ = 0;
};

}  // namespace pippin::net
