#pragma once

#include "fs/protocol.h"

// What the head of a chain has decided. Every replica applies the same records in the same order.
namespace pippin::fs {

/// Changes nothing, and proves that the chain still has this head.
struct Heartbeat {};

struct Admit {
  Credentials credentials;
};

/// Grants leases. The record's stamp is the token of each lease.
struct Lend {
  std::vector<Want> leases;
};

/// A range of a session's log. `entries` is an encoded vector of `Entry`.
struct Publish {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::string entries;
};

/// Ends a session, which frees its leases, its block reservation and its orphans.
struct Dismiss {};

struct Record {
  SessionId session = 0;
  std::uint64_t stamp = 0;  ///< Random.
  std::variant<Heartbeat, Admit, Lend, Allotment, Publish, Dismiss> what{};
};

/// The part of a `Record` that must survive a restart.
struct JournalRecord {
  std::uint64_t stamp = 0;
  Credentials credentials;
  std::string_view entries;
};

}  // namespace pippin::fs
