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
  bool operator==(const Ip&) const = default;

  std::array<std::uint8_t, 16> bytes{};
};

/// An address from which a device of this host can send. On RoCE it is an entry of the GID table,
/// and on InfiniBand that of an IPoIB interface, which stands for GID 0.
struct Source {
  enum class Kind { kRoceV1, kRoceV2, kInfiniBand };

  std::string device{};
  unsigned gid_index = 0;
  Kind kind = Kind::kRoceV2;
  Ip ip{};
  unsigned interface = 0;
};

/// The best of the sources that `options.device` and `options.gid_index` allow for reaching `peer`:
/// link-local only if that is, rather not RoCE v1, and then the nearest. Throws, listing the
/// sources, if there is none.
Source choose_source(std::span<const Source> sources, const Options& options, const Ip& peer);

/// None if the routing table can choose, as it knows best which device leads to `peer`.
std::optional<Source> source_for_client(std::span<const Source> sources, const Options& options,
                                        const Ip& peer);

/// For a message: "rxe0 GID 1 (192.0.2.1), ...".
std::string describe(std::span<const Source> sources);

}  // namespace pippin::rdma::verbs
