#pragma once

#include <array>
#include <chrono>
#include <cstdint>

#include "rdma/verbs/device/source.h"

// What a memory node and a client negotiate before the first verb. The structs are the wire format.
namespace pippin::rdma::verbs {

/// What one side's port can do, or what both can.
struct Terms {
  std::uint8_t mtu = 0;      ///< An `ibv_mtu`.
  std::uint8_t reads = 0;    ///< How many READs and atomics may be outstanding.
  std::uint8_t atomics = 0;  ///< 1 if the device supports atomics.
  std::uint8_t spare = 0;
};

/// Throws `Errc::kUnavailable` unless the device of `whose` has READs, and atomics if they are
/// needed.
void require_verbs(const Terms& terms, bool needs_atomics, std::string_view whose);

/// The minimum of each capability, with atomics only if they are needed. Throws as `require_verbs`.
Terms agree(const Terms& client, const Terms& node, bool needs_atomics);

/// A random token that lets a client connect one queue pair, and then names that pair.
using Token = std::array<std::uint64_t, 2>;

/// Where the region is, as verbs name it.
struct RemoteRegion {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t spare = 0;
};

/// Sent by a client that has joined, over the control connection.
struct PairRequest {
  Token shared{};  ///< The token of a queue pair that the client wants to share, or zeros.
};

/// The node's answer. If it has the token of the request, the client shares that queue pair.
/// Otherwise it connects a new one.
struct Invitation {
  Token token{};
  RemoteRegion region;
  /// A secret of the node's clients, without which their datagrams are dropped.
  std::uint32_t datagram_tag = 0;
  std::uint32_t is_plain = 0;  ///< As `NodeOptions::is_plain`.
  Ip ip;                       ///< With `port`, where the node's connection manager listens.
  std::uint16_t port = 0;
  std::uint16_t spare = 0;
  Terms terms;
};

/// From the client, as the private data of its connection request.
struct Admission {
  Token token{};
  Terms agreed;
  std::uint32_t spare = 0;
};

/// A queue pair's code for the shortest time-out that is at least `timeout`.
std::uint8_t encode_retry_timeout(std::chrono::nanoseconds timeout);

/// A trial of a device's atomics: WRITE `kWritten`, swap it for `kSwapped`, add `kAdded`, and READ.
struct AtomicsTrial {
  static constexpr std::uint64_t kWritten = 0x0102'0304'0506'0708;
  static constexpr std::uint64_t kSwapped = 0x1112'1314'1516'17ff;
  // Causes a carry, which reveals the adder's byte order.
  static constexpr std::uint64_t kAdded = 1;

  /// Whether the device works but returns its results byte-swapped. Throws `Errc::kUnavailable` if
  /// it does not work.
  bool results_are_swapped() const;

  std::uint64_t found_by_swap = 0;
  std::uint64_t found_by_add = 0;
  std::uint64_t read = 0;
};

}  // namespace pippin::rdma::verbs
