#pragma once

#include <string_view>

#include <pippin/kv/locks.h>

#include "kv/format/lock_word.h"
#include "kv/format/ticket.h"
#include "rdma/connection.h"

namespace pippin::kv {

/// One lock on the memory node, and what it held when it was found.
struct LockEntry {
  struct Line {
    Ticket tail{};
    Ticket watcher{};  ///< Its head, to be told when the lock comes free. Stale if it has no tail.
  };

  struct Layout {
    std::uint64_t name_hash = 0;  ///< Set once.
    LockWord word{};
    Line line{};
  };

  rdma::RemoteAddress word() const { return start + offsetof(Layout, word); }
  rdma::RemoteAddress line() const { return start + offsetof(Layout, line); }
  rdma::RemoteAddress tail() const { return line() + offsetof(Line, tail); }
  rdma::RemoteAddress watcher() const { return line() + offsetof(Line, watcher); }

  rdma::RemoteAddress start;
  Layout seen{};
};

/// Gives each name a lock of its own, in an open-addressed table on the memory node. Names are told
/// apart by 64 bits of a seeded hash; two that collided would share a lock, which is safe.
class LockDirectory {
 public:
  /// Opens the table, and checks its format and its lease. Parks.
  LockDirectory(rdma::Connection& connection, const LockOptions& options);

  /// Never 0.
  std::uint64_t hash_of_name(std::string_view name) const;

  /// Adds the name if it is new. Throws `Errc::kFull`. Parks.
  LockEntry find(std::uint64_t name_hash) const;

 private:
  rdma::Connection& connection_;
  rdma::RemoteAddress entries_;
  std::uint64_t size_ = 0;
  std::uint64_t seed_ = 0;
};

}  // namespace pippin::kv
