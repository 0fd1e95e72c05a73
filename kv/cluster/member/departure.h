#pragma once

#include "kv/cluster/member/agent.h"

namespace pippin::kv::cluster {

/// Takes a member out of its cluster without losing a key. It returns once the member's process may
/// end, which is never while its memory is the last copy of some keys and will not be saved. It
/// then has the others take those over, and logs what it waits for. Parks, cancellably.
///
/// The member removes itself from the map, by a swap that fails if the map has changed. So of two
/// that leave at once, the second sees that it has become the last copy. `tests/models/leaving.pml`
/// checks that.
void depart(EtcdClient& etcd_client, const AgentOptions& options, Instance self, Duration lease);

}  // namespace pippin::kv::cluster
