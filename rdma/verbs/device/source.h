#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include <pippin/rdma/options.h>

#include "net/socket.h"

namespace pippin::rdma::verbs {

/// An IP address in the form of a RoCE GID: IPv6, with IPv4 mapped into it.
struct Ip {
  static Ip of(const net::Address& address);

  /// A link-local address means something only on one `interface`.
  net::Address with_port(std::uint16_t port, unsigned interface) const;

  bool is_link_local() const;
  std::string to_string() const;
  auto operator<=>(const Ip&) const = default;

  std::array<std::uint8_t, 16> bytes{};
};

/// An address from which a device of this host can send. On RoCE it is an entry of the GID table.
/// On InfiniBand it is the address of an IPoIB interface, which stands for GID 0.
struct Source {
  enum class Kind { kRoceV1, kRoceV2, kInfiniBand };

  std::string device{};
  unsigned gid_index = 0;
  Kind kind = Kind::kRoceV2;
  Ip ip{};
  unsigned interface = 0;
  std::optional<unsigned> numa_node{};
  /// The length of the subnet's prefix, out of 128 bits, if the interface answers ARP for its own
  /// addresses only. Without that, a peer may send this address's packets to another NIC.
  std::optional<unsigned> own_subnet{};
};

/// The best source for reaching `peer`, among those that `options.device` and `options.gid_index`
/// allow. In order, it prefers a source that is link-local exactly if `peer` is, that is not RoCE
/// v1, and that shares the longest prefix with `peer`. Throws, listing the sources, if none is
/// allowed.
Source choose_source(std::span<const Source> sources, const Options& options, const Ip& peer);

/// As `choose_source`, but returns `nullopt` if the choice can be left to the routing table, which
/// knows best which device leads to `peer`. It is not left to it if a device on the core's
/// `numa_node` has `peer` in its `own_subnet`.
std::optional<Source> source_for_client(std::span<const Source> sources, const Options& options,
                                        const Ip& peer, unsigned numa_node);

/// Formats sources for the user: "rxe0 GID 1 (192.0.2.1), ...".
std::string describe(std::span<const Source> sources);

}  // namespace pippin::rdma::verbs
