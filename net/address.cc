#include "net/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <memory>

#include <pippin/runtime/blocking.h>

#include "base/fail.h"
#include "base/text.h"
#include "runtime/core.h"

namespace pippin::net {
namespace {

constexpr std::string_view kUnixPrefix = "unix:";
constexpr std::size_t kPathOffset = offsetof(sockaddr_un, sun_path);

template <class Kind>
Kind view_as(const Address& address) {
  return load<Kind>(reinterpret_cast<const std::byte*>(address.get()));
}

Address unix_address(std::string_view name, bool is_abstract) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (name.empty() || name.size() >= sizeof address.sun_path ||
      name.find('\0') != std::string_view::npos) {
    fail(Errc::kInvalidArgument, "{} cannot name a Unix socket; give 1 to {} bytes", quote(name),
         sizeof address.sun_path - 1);
  }
  name.copy(&address.sun_path[is_abstract ? 1 : 0], name.size());
  return {reinterpret_cast<const sockaddr*>(&address),
          static_cast<unsigned>(kPathOffset + name.size() + 1)};
}

/// A Unix socket's name, including the leading NUL of an abstract name or the trailing NUL of a
/// path.
std::string_view raw_name_of(const Address& address) {
  return std::string_view{reinterpret_cast<const char*>(address.get()), address.size()}.substr(
      kPathOffset);
}

/// With `AI_NUMERICHOST` it does not block, and returns nothing for a name.
std::vector<Address> look_up(const HostPort& where, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const std::string port = std::to_string(where.port);
  if (const int error = ::getaddrinfo(where.host.c_str(), port.c_str(), &hints, &first)) {
    if (flags == AI_NUMERICHOST) return {};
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

}  // namespace

Address::Address(const sockaddr* address, unsigned size)
    : size_{std::min<unsigned>(size, sizeof storage_)} {
  std::memcpy(storage_.data(), address, size_);
}

std::vector<Address> Address::resolve(std::string_view text, Deadline deadline) {
  const std::string_view trimmed = trim(text);
  if (to_lower(trimmed.substr(0, kUnixPrefix.size())) != kUnixPrefix) {
    return net::resolve(HostPort::parse(trimmed), deadline);
  }
  const std::string_view name = trimmed.substr(kUnixPrefix.size());
  return {name.starts_with('@') ? abstract_address(name.substr(1)) : unix_address(name, false)};
}

int Address::family() const { return view_as<sa_family_t>(*this); }

std::uint16_t Address::port() const {
  const bool is_ip = family() == AF_INET || family() == AF_INET6;
  // The port is at the same offset in IPv4 and IPv6 addresses.
  return is_ip ? ntohs(view_as<sockaddr_in>(*this).sin_port) : 0;
}

std::string Address::to_string() const {
  if (family() == AF_UNSPEC) return "nowhere";
  if (family() != AF_UNIX) return host_port_of(*this).to_string();
  const std::string_view name = raw_name_of(*this);
  return name.starts_with('\0') ? fmt::format("{}@{}", kUnixPrefix, name.substr(1))
                                : fmt::format("{}{}", kUnixPrefix, path_of(*this));
}

bool Address::is_loopback() const {
  if (family() == AF_INET) {
    return ntohl(view_as<sockaddr_in>(*this).sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  if (family() == AF_INET6) {
    const in6_addr host = view_as<sockaddr_in6>(*this).sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(&host) ||
           (IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr[12] == IN_LOOPBACKNET);
  }
  return family() == AF_UNIX;
}

std::vector<Address> resolve(const HostPort& where, Deadline deadline) {
  std::vector<Address> numeric = look_up(where, AI_NUMERICHOST);
  if (!numeric.empty()) return numeric;
  if (runtime::Core::of_thread() == nullptr) return look_up(where, 0);

  Future<std::vector<Address>> answer = start_blocking([where] { return look_up(where, 0); });
  if (answer.wait_until(deadline)) return answer.get();
  fail(Errc::kTimedOut, "cannot look up the host {}: the name server did not answer in time",
       quote(where.host));
}

Address abstract_address(std::string_view name) { return unix_address(name, true); }

HostPort host_port_of(const Address& address) {
  std::array<char, NI_MAXHOST> host{};
  ::getnameinfo(address.get(), address.size(), host.data(), host.size(), nullptr, 0,
                NI_NUMERICHOST);
  return {host.data(), address.port()};
}

std::string path_of(const Address& address) {
  if (address.family() != AF_UNIX) return {};
  const std::string_view name = raw_name_of(address);
  return std::string{name.substr(0, name.find('\0'))};
}

}  // namespace pippin::net
