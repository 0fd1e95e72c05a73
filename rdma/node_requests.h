#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include <pippin/sched/time.h>

#include "net/process.h"
#include "rdma/verb.h"

// All that a client asks of a memory node's CPU. These structs are the wire format.
namespace pippin::rdma {

using net::Name;
using net::Process;

/// How to send messages to a client. Only its fabric knows what the bytes mean.
using Contact = std::array<std::byte, 32>;

/// The start of a region is never handed out. Its word `i` is scratch space in which client `i`'s
/// fabric tests atomics.
inline constexpr std::uint64_t kReservedBytes = 32 * kKiB;
inline constexpr std::uint32_t kMaxClients = kReservedBytes / sizeof(std::uint64_t);

/// What a client learns by joining a node.
struct Membership {
  std::uint64_t node_instance = 0;  ///< Random, so that a restarted node can be told apart.
  std::uint64_t region_size = 0;
  std::uint32_t max_clients = 0;  ///< Every client's index is below this.
  ClientId client;
  /// Above every fencing token of the node's earlier runs. It counts nanoseconds since 1970.
  std::uint64_t first_token = 0;
  /// How long ago the node restarted after a crash; the maximum if it knows of no crash.
  Duration since_crash = Duration::max();
  /// Stays the same across a restart only if the node has kept all of its memory.
  std::uint64_t memory_id = 0;
};

struct NodeRequest {
  enum class Kind : std::uint32_t {
    /// Extends the heap, which starts at `kReservedBytes`, by `size` bytes, or by all that is left
    /// if that is at least `least`. `spare` bytes must stay free. On a refusal, the reply's extent
    /// is the remaining free space, which starts at the heap's end.
    kAllocate = 1,
    /// Returns the area called `name`. The first request creates it, with `size` zeroed bytes.
    /// Areas are taken from the end of the region, and `spare` bytes must stay free. With an
    /// `offset`, the area is instead made from that part of the heap, which the requester must own.
    kOpenArea,
    /// Records `contact` as the way to send messages to the requester.
    kPublishContact,
    /// Looks up `client`. A client that is not found is gone and fenced: none of its verbs can
    /// land.
    kFindClient,
    /// Renews the requester's lease for `map_version`, for `size` nanoseconds. `found` is a
    /// `LeaseVerdict`.
    kLease,
    /// Returns only the node's time, which every reply carries.
    kTime,
    /// Begins to cut `client` off. It is fenced once `kFindClient` does not find it.
    kExpel,
    /// Says that the `size` bytes at `offset` are not needed, and may read as zeros from now on.
    kRelease,
    /// Returns the first area that starts at `offset` or above, with its name in `process`.
    kNextArea,
    /// `found` is how many processes have a lease that has not lapsed.
    kCountLeases,
    /// Only on `verbs`, and without a reply: the requester leaves, and has no verb in flight. So
    /// the node need not destroy a queue pair that it shares with others.
    kDetach,
  };

  Kind kind{};
  ClientId client{};
  std::uint64_t size = 0;
  std::uint64_t least = 0;
  std::uint64_t spare = 0;
  std::uint64_t offset = 0;
  std::uint64_t map_version = 0;
  Name name{};
  Contact contact{};
};

/// See `Leases`.
enum class LeaseVerdict : std::uint64_t { kBehind, kWaiting, kOpen };

struct NodeReply {
  std::uint64_t found = 0;  ///< 0 if there is no such client, or not enough memory.
  Extent extent{};
  Name process{};
  Contact contact{};
  Duration time{};  ///< The node's time of day, since 1970.
};

/// A client's control path to a memory node's CPU.
class Node {
 public:
  virtual ~Node() = default;

  virtual const Membership& membership() const = 0;

  /// May park, and cannot be cancelled. Throws `Errc::kConnectionLost`.
  virtual NodeReply ask(const NodeRequest& request) = 0;

  /// Throws `Errc::kConnectionLost` if the node is known to be gone. Cheap, and never parks.
  virtual void check() const = 0;

  /// Gives up the membership. None of the client's verbs may be in flight, or be sent later.
  virtual void leave() noexcept = 0;
};

}  // namespace pippin::rdma
