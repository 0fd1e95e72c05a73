#include <netinet/in.h>

#include <algorithm>

#include <pippin/sched/wait_queue.h>

#include "base/bytes.h"
#include "base/fail.h"
#include "net/udp/pool.h"

namespace pippin::net {

raw::Peer raw::Peer::of(const Address& address) {
  Peer peer;
  if (address.size() == 0) return peer;
  peer.family = static_cast<std::uint16_t>(address.family());
  peer.port = address.port();
  if (peer.family == AF_INET) {
    peer.ip[0] = reinterpret_cast<const sockaddr_in*>(address.get())->sin_addr.s_addr;
  } else if (peer.family == AF_INET6) {
    const auto& whole = *reinterpret_cast<const sockaddr_in6*>(address.get());
    std::memcpy(peer.ip.data(), &whole.sin6_addr, sizeof peer.ip);
    peer.scope = whole.sin6_scope_id;
  } else {
    fail(Errc::kInvalidArgument, "UDP cannot reach {}; give an IP address",
         quote(address.to_string()));
  }
  return peer;
}

Address raw::Peer::address() const {
  if (family == AF_INET) {
    const sockaddr_in whole{AF_INET, htons(port), {ip[0]}, {}};
    return {reinterpret_cast<const sockaddr*>(&whole), sizeof whole};
  }
  if (family != AF_INET6) return {};
  sockaddr_in6 whole{AF_INET6, htons(port), 0, {}, scope};
  std::memcpy(&whole.sin6_addr, ip.data(), sizeof ip);
  return {reinterpret_cast<const sockaddr*>(&whole), sizeof whole};
}

raw::Contents raw::on_heap(std::size_t size) {
  if (size > kLargestDatagram) {
    fail(Errc::kInvalidArgument,
         "{} bytes fit in no datagram; the limit is 65,507, or on IPv6 65,527", size);
  }
  void* const block = ::operator new(size);
  const auto length = static_cast<std::uint32_t>(size);
  return {static_cast<std::byte*>(block), length, length, block};
}

void raw::release(const Contents& contents) noexcept {
  if (contents.pool == nullptr) return ::operator delete(contents.handle);
  // In a forked child, the buffer belongs to the parent.
  if (contents.home <= sched::fork_count) return;
  require(
      contents.home == sched::core_identity,
      "a Packet was destroyed away from its core, or after its runtime; copy its bytes instead");
  --contents.pool->lent;
  contents.pool->free(contents.handle);
}

void Packet::resize(std::size_t size) {
  if (size > contents_.capacity) {
    Packet larger{raw::on_heap(size)};
    std::ranges::copy(bytes(), larger.bytes().begin());
    larger.contents_.peer = contents_.peer;
    *this = std::move(larger);
  }
  contents_.size = static_cast<std::uint32_t>(size);
}

}  // namespace pippin::net
