#pragma once

#include <pippin/rpc/server.h>

#include "fs/agent/chain.h"
#include "fs/storage/replica.h"

// How a replica becomes like another. It compares a word for each inode, fetches the inodes that
// differ, and of their blocks those that it does not have already.
namespace pippin::fs {

struct CatchUpFigures {
  std::uint64_t inodes = 0;
  std::uint64_t blocks = 0;
};

/// Answers for the source. `check_round` throws unless the state stands still for that round.
void offer_catching_up(rpc::Handlers& handlers, Replica& replica,
                       const std::function<void(std::uint64_t)>& check_round);

/// In a round, the replica ends up exactly as the source is, or as it was. With round 0 the source
/// goes on working, and the replica only comes near. Parks.
void catch_up(Replica& replica, ChainPeers& peers, const std::string& source, std::uint64_t round,
              CatchUpFigures& figures);

}  // namespace pippin::fs
