#pragma once

#include <pippin/fs/file_system.h>
#include <pippin/rpc/client.h>
#include <pippin/sched/fiber.h>
#include <pippin/sched/sync.h>

#include "base/fail.h"
#include "fs/entry.h"

// The RPCs from a client to its agent. The agent forwards most of them to the head of the chain.
namespace pippin::fs {

inline constexpr std::uint32_t kProtocolVersion = 1;

/// How many lease times an agent waits for an unavailable chain before its clients fail.
inline constexpr int kLeasesToWait = 20;

struct Join {
  std::uint32_t version = kProtocolVersion;
  Credentials credentials;
  std::string log_url;
};

struct Joined {
  SessionId session = 0;
  std::uint32_t lease_ms = 0;
  std::uint32_t blocks = 0;
  std::string blocks_path{};  ///< For a client on the agent's host to map.
};

/// Either renews the session at once, or waits a while for a lease to be recalled.
struct Watch {
  SessionId session = 0;
  bool renews = false;
};

struct Recalls {
  std::vector<Release> leases{};
  std::int64_t valid_ns = 0;  ///< How long the leases are valid, from when the client asked.
};

struct Want {
  InodeNumber inode = 0;
  bool writes = false;
  std::uint64_t token = 0;  ///< The token of the lease that the client already has, if any.
};

/// Requests leases. All are granted atomically, once the log is published up to position `after`.
struct Acquire {
  SessionId session = 0;
  std::vector<Want> wants;
  std::uint64_t after = 0;
};

/// The inodes that got a new lease. The other requested inodes are gone, or the client already has
/// their leases.
using Grant = std::vector<InodeImage>;

struct BlockRun {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

/// Reserves space for what the client will write: blocks for data, and *credit* for the weight of
/// inodes and names (see `Inode::weight`). The client gets less if space is short, but at least
/// `least_blocks` if that many are free.
struct Reserve {
  SessionId session = 0;
  std::uint32_t blocks = 0;
  std::uint32_t least_blocks = 0;
  std::uint32_t credit = 0;
};

struct Allotment {
  std::vector<BlockRun> runs{};
  std::uint32_t credit = 0;
};

struct Flush {
  SessionId session = 0;
  std::uint64_t position = 0;
};

struct FileBlock {
  InodeNumber inode = 0;
  PlacedBlock placed;
};

/// The response has an empty string for each block that could not be read intact.
struct ReadBlocks {
  std::vector<FileBlock> blocks;
  bool asks_others = true;
};

inline const rpc::Method<Join, Joined> kJoin{"fs.join"};
inline const rpc::Method<Watch, Recalls> kWatch{"fs.watch"};
inline const rpc::Method<Acquire, Grant> kAcquire{"fs.acquire"};
inline const rpc::Method<Reserve, Allotment> kReserve{"fs.reserve"};
inline const rpc::Method<Flush> kFlush{"fs.flush"};
inline const rpc::Method<ReadBlocks, std::vector<std::string>> kReadBlocks{"fs.read"};
inline const rpc::Method<rpc::Nothing, Usage> kUsage{"fs.usage"};
inline const rpc::Method<SessionId> kLeave{"fs.leave"};

/// Returns `call()`. If `is_moot` is set first, cancels the call and throws `Errc::kUnavailable`.
template <class Call>
auto call_unless(const Event& is_moot, Call call) {
  auto fiber = spawn(std::move(call));
  if (wait_any(fiber, is_moot) != 0) fail(Errc::kUnavailable, "the call was given up");
  return fiber.join();
}

}  // namespace pippin::fs
