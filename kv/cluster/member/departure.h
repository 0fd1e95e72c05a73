#pragma once

#include "kv/cluster/member/agent.h"

namespace pippin::kv::cluster {

/// Takes a member out of its cluster without losing a key, and returns once the member's process
/// may end. If the member has the last copy of some keys and its memory will not be saved, the call
/// first has other members take those keys over, and logs what it is waiting for. Parks,
/// cancellably.
///
/// The member removes itself from the map by a compare-and-swap (CAS) that fails if the map has
/// changed. So if two members leave at once, the second sees that it has become the last copy.
/// `tests/models/leaving.pml` checks that.
void depart(EtcdClient& etcd_client, const AgentOptions& options, Instance self, Duration lease);

}  // namespace pippin::kv::cluster
