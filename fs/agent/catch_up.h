#pragma once

#include <pippin/rpc/server.h>

#include "fs/agent/chain.h"
#include "fs/storage/replica.h"

// How a replica catches up with a source replica. It compares a one-word fingerprint of each inode,
// fetches the inodes that differ, and then fetches the blocks of those inodes that it lacks.
namespace pippin::fs {

struct CatchUpFigures {
  std::uint64_t inodes = 0;
  std::uint64_t blocks = 0;
};

/// Registers the source's RPC handlers. `check_round` must throw unless the source's state stays
/// unchanged for the given round (see `Relay`).
void offer_catching_up(rpc::Handlers& handlers, Replica& replica,
                       const std::function<void(std::uint64_t)>& check_round);

/// With a nonzero `round`, the replica either ends up identical to the source or stays as it was.
/// With round 0 the source goes on applying records, so the replica only gets close. Parks.
void catch_up(Replica& replica, ChainPeers& peers, const std::string& source, std::uint64_t round,
              CatchUpFigures& figures);

}  // namespace pippin::fs
