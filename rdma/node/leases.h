#pragma once

#include <functional>
#include <map>

#include <pippin/sched/time.h>

#include "rdma/node_requests.h"

namespace pippin::rdma {

/// How a memory node fences an old configuration of its cluster, of which it knows only the number.
///
/// A client holds a lease in one *epoch*, and only leases of the latest epoch that the node has
/// heard of are renewed. That epoch is *open* once every client of an earlier one has moved on, has
/// taken leave, or is fenced and has outlived its lease.
class Leases {
 public:
  /// What must outlast a restart.
  struct Saved {
    std::uint64_t map_version = 0;
    Duration longest{};
  };

  static constexpr Duration kLongest = std::chrono::hours{1};

  /// With epoch 0, gives the lease up.
  LeaseVerdict renew(ClientId client, std::uint64_t map_version, Duration length, Time now);

  /// Call once a client is fenced. It may not know that, and go on reading other nodes.
  void outlive(ClientId client);

  bool is_held_by(std::uint16_t index, Time now) const {
    const auto lease = leases_.find(index);
    return lease != leases_.end() && lease->second.end > now;
  }

  Saved saved() const { return {map_version_, longest_}; }
  void restore(const Saved& saved, Time now);

  /// Is to end the connection of a client whose lease has lapsed. It must not park.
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
  std::size_t current_ = 0;                // How many of them are of `map_version_`.
  Time next_lapse_{};

  // When the last leases of fenced clients end.
  Time end_of_current_{};
  Time end_of_earlier_{};
};

}  // namespace pippin::rdma
