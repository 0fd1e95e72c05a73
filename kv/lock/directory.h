#pragma once

#include <string_view>

#include <pippin/kv/locks.h>

#include "kv/format/lock_word.h"
#include "kv/format/queue_words.h"
#include "rdma/connection.h"

namespace pippin::kv {

/// The address of one lock on the memory node, and a copy of its contents from when it was looked
/// up.
struct LockEntry {
  struct Queue {
    QueueCounter counter{};
    /// The head of the queue, which is told when the lock becomes free. Stale if the queue is
    /// empty.
    Ticket watcher{};
  };

  struct Layout {
    std::uint64_t name_hash = 0;  ///< Set once.
    LockWord word{};
    Queue queue{};
  };

  rdma::RemoteAddress word() const { return start + offsetof(Layout, word); }
  rdma::RemoteAddress queue() const { return start + offsetof(Layout, queue); }
  rdma::RemoteAddress counter() const { return queue() + offsetof(Queue, counter); }
  rdma::RemoteAddress watcher() const { return queue() + offsetof(Queue, watcher); }

  rdma::RemoteAddress start;
  Layout seen{};
};

/// Throws `Errc::kIncompatible` unless the table has the lease that this client has asked for.
void check_lease(std::string_view table, std::uint64_t lease_ms, std::chrono::milliseconds own);

/// Gives each name a lock of its own, in an open-addressed table on the memory node. Names are told
/// apart by a seeded 64-bit hash. Two names with the same hash would share a lock, which is safe.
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
