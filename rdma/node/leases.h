#pragma once

#include <functional>
#include <map>

#include <pippin/sched/time.h>

#include "rdma/node_requests.h"

namespace pippin::rdma {

/// How a memory node fences clients that use an old cluster map. The node knows only the map's
/// version.
///
/// A client holds a lease for one map version, and only leases for the latest version that the node
/// has heard of are renewed. That version is *open* once every client of an earlier version has
/// moved on, has given up its lease, or is fenced and its lease has expired.
class Leases {
 public:
  /// What must outlast a restart.
  struct Saved {
    std::uint64_t map_version = 0;
    Duration longest{};
  };

  static constexpr Duration kLongest = std::chrono::hours{1};

  /// Takes or extends the client's lease. A `map_version` of 0 gives the lease up.
  LeaseVerdict renew(ClientId client, std::uint64_t map_version, Duration length, Time now);

  /// Call once a client is fenced. Its lease still counts until it expires, because the client may
  /// not know that it is fenced, and may go on reading other nodes.
  void outlive(ClientId client);

  bool is_held_by(std::uint16_t index, Time now) const {
    const auto lease = leases_.find(index);
    return lease != leases_.end() && lease->second.end > now;
  }

  Saved saved() const { return {map_version_, longest_}; }
  void restore(const Saved& saved, Time now);

  /// Called to end the connection of a client whose lease has expired. It must not park.
  std::function<void(ClientId)> expel;

 private:
  struct Lease {
    ClientId client;
    std::uint64_t map_version = 0;
    Time end{};
  };

  void drop(ClientId client);
  void expel_lapsed(Time now);

  std::uint64_t map_version_ = 0;
  Duration longest_{};
  std::map<std::uint16_t, Lease> leases_;  // By the client's index.
  std::size_t current_ = 0;                // How many of `leases_` are for `map_version_`.
  Time next_lapse_{};

  // When the last lease of a fenced client expires, for the current map version and for earlier
  // ones.
  Time end_of_current_{};
  Time end_of_earlier_{};
};

}  // namespace pippin::rdma
