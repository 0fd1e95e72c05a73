#pragma once

#include <string_view>

#include <boost/container/static_vector.hpp>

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
    NameWord name{};
    LockWord word{};
    Queue queue{};
  };

  /// Whether nobody held the lock or waited for it.
  bool is_idle() const { return seen.word.is_free() && seen.queue.counter.length() == 0; }

  rdma::RemoteAddress name() const { return start + offsetof(Layout, name); }
  rdma::RemoteAddress word() const { return start + offsetof(Layout, word); }
  rdma::RemoteAddress queue() const { return start + offsetof(Layout, queue); }
  rdma::RemoteAddress counter() const { return queue() + offsetof(Queue, counter); }
  rdma::RemoteAddress watcher() const { return queue() + offsetof(Queue, watcher); }

  rdma::RemoteAddress start;
  Layout seen{};
};

/// Throws `Errc::kIncompatible` unless the table has the lease that this client has asked for.
void check_lease(std::string_view table, std::uint64_t lease_ms, std::chrono::milliseconds own);

/// Gives each name that is in use a lock of its own, in a table on the memory node. Names are told
/// apart by a seeded hash. Two names with the same hash would share a lock, which is safe.
///
/// A name can be in any entry of two buckets, which are its *window*. A name that has no entry
/// there *claims* an idle one, whose name thereby loses it. Only the client that has claimed an
/// entry's lock word changes the entry's name, so a holder that has seen its name after its CAS has
/// the right lock. `tests/models/lock_names.pml` checks that. Calls park.
class LockDirectory {
 public:
  static constexpr std::size_t kBucketSize = 8;
  using Window = boost::container::static_vector<LockEntry, 2 * kBucketSize>;

  /// Opens the table, and checks its format and its lease.
  LockDirectory(rdma::Connection& connection, const LockOptions& options);

  /// Never `NameWord::kNone`. It never parks.
  NameWord::Hash hash_of_name(std::string_view name) const;

  /// The READs are not atomic, so an entry's words may be from different moments.
  Window read_window(NameWord::Hash name) const;

  /// The entry that a new name should claim, or null if none is idle. It never parks.
  const LockEntry* choose_idle(const Window& window) const;

  /// Makes the entry the only one with this name, and leaves its lock word claimed. `entry.seen`
  /// must be idle, or have a word that has not changed for a lease, and is brought up to date.
  ///
  /// Returns the highest stamp that the name may ever have had. Returns nothing if another client
  /// came in between, and calls `release` first if the lock word must be freed again.
  std::optional<std::uint64_t> claim(LockEntry& entry, NameWord::Hash name,
                                     FunctionRef<void()> release) const;

  [[noreturn]] void refuse_name() const;

 private:
  bool rename(LockEntry& entry, NameWord::Hash name) const;

  rdma::Connection& connection_;
  rdma::RemoteAddress entries_;
  std::uint64_t size_ = 0;
  std::size_t bucket_size_ = 0;
  std::uint64_t seed_ = 0;
};

}  // namespace pippin::kv
