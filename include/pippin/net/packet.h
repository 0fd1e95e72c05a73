#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <pippin/net/address.h>

namespace pippin::net {

// What a `Packet` is made of. Nothing in `pippin::net::raw` is for programs to name.
namespace raw {

/// An IP address and a port, in a sixth of the size of an `Address`.
struct Peer {
  static Peer of(const Address& address);
  Address address() const;
  bool operator==(const Peer&) const = default;

  std::array<std::uint32_t, 4> ip{};  ///< As on the wire. IPv4 takes the first word.
  std::uint32_t scope = 0;
  std::uint16_t port = 0;
  std::uint16_t family = 0;
};

class Pool;

struct Contents {
  std::byte* data = nullptr;
  std::uint32_t size = 0;
  std::uint32_t capacity = 0;
  void* handle = nullptr;
  Pool* pool = nullptr;    ///< Null if `handle` is from the heap.
  std::uint64_t home = 0;  ///< The identity of the pool's core.
  Peer peer{};
};

void release(const Contents& contents) noexcept;

}  // namespace raw

/// A datagram in a buffer that its socket sends from or receives into directly, without a copy.
/// Destroy or send it on the core that it came from, before the runtime ends.
class Packet {
 public:
  Packet() = default;

  /// Not for programs to call: a socket's `prepare` and `receive_packets` fill a packet.
  explicit Packet(const raw::Contents& contents) : contents_{contents} {}

  Packet(Packet&& other) noexcept : contents_{std::exchange(other.contents_, {})} {}
  Packet& operator=(Packet other) noexcept {
    std::swap(contents_, other.contents_);
    return *this;
  }
  ~Packet() {
    if (contents_.handle != nullptr) raw::release(contents_);
  }

  std::span<std::byte> bytes() const { return {contents_.data, contents_.size}; }

  /// Sets the size, up to 65,527 bytes. Keeps the contents, but may move them to another buffer.
  void resize(std::size_t size);

  /// The sender of a received packet, and the destination when the packet is sent.
  Address peer() const { return contents_.peer.address(); }
  void set_peer(const Address& peer) { contents_.peer = raw::Peer::of(peer); }

 private:
  friend class UdpBackend;

  raw::Contents contents_;
};

}  // namespace pippin::net
