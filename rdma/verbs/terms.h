#pragma once

#include <array>
#include <chrono>
#include <cstdint>

#include "rdma/verbs/source.h"

// What a memory node and a client negotiate before the first verb. The structs are the wire format.
namespace pippin::rdma::verbs {

/// What one side's port can do, or what both can.
struct Terms {
  std::uint8_t mtu = 0;      ///< An `ibv_mtu`.
  std::uint8_t reads = 0;    ///< How many READs and atomics may be outstanding.
  std::uint8_t atomics = 0;  ///< 1 if the device supports atomics.
  std::uint8_t spare = 0;
};

/// Throws `Errc::kUnavailable` unless the device of `whose` has atomics.
void require_atomics(const Terms& terms, std::string_view whose);

/// The minimum of each capability. Throws if either side has no atomics.
Terms agree(const Terms& client, const Terms& node);

/// A random, single-use token that lets a client connect one queue pair.
using Token = std::array<std::uint64_t, 2>;

/// Shared by a node's clients and unknown to others, whose datagrams are therefore dropped.
struct DatagramKey {
  std::uint32_t queue_key = 0;  ///< Checked by the device.
  std::uint32_t tag = 0;        ///< Checked by the receiver.
};

/// Where the region is, as verbs name it.
struct RemoteRegion {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t spare = 0;
};

/// Sent by the node, over the control connection, to a client that has authenticated.
struct Invitation {
  Token token{};
  RemoteRegion region;
  DatagramKey datagram_key;
  Ip ip;  ///< With `port`, where the node's connection manager listens.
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
