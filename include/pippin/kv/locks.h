#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <pippin/rdma/options.h>
#include <pippin/sched/time.h>

namespace pippin::runtime {
template <class T>
class PerCore;
}  // namespace pippin::runtime

namespace pippin::kv {

struct LockRequest;
class LockService;

struct LockOptions {
  /// The size of the embedded memory node of `shm://`, as in a store's `Options`.
  std::uint64_t memory = 0;

  /// How long a holder that has died or stalls keeps its lock: 10 ms to an hour. A live holder
  /// renews its lease automatically. All clients of a table must give the same value.
  std::chrono::milliseconds lease = std::chrono::seconds{5};

  /// The name of the lock table, of 1 to 48 bytes. Locks in different tables of one memory node are
  /// independent.
  std::string table = "default";

  /// How many names may be in use at once, as decided by the first client to open it. With 0, a
  /// million, or as many as fit in a sixteenth of the node. A name keeps its entry as long as the
  /// node lasts.
  std::uint64_t names = 0;

  rdma::Options fabric{};
};

/// A held lock, for use on the core that took it. Destroying the lease releases the lock, but does
/// not wait for the release to complete.
class Lease {
 public:
  Lease(Lease&& other) noexcept = default;
  Lease& operator=(Lease other) noexcept;
  ~Lease();

  /// The fencing token, which is greater than that of every earlier lease on this name. Whatever
  /// the lock protects should refuse a token below the highest that it has seen.
  std::uint64_t token() const;

  /// While this is true, nobody holds a conflicting lease on the lock. It turns false permanently
  /// if the lease could not be renewed in time.
  bool is_valid() const;

  /// Frees the lock, and parks until that is done. Returns whether the lease was still valid.
  bool unlock();

 private:
  friend class Locks;

  Lease(std::shared_ptr<runtime::PerCore<LockService>> clients,
        std::shared_ptr<LockRequest> request);
  LockRequest& request() const;

  std::shared_ptr<runtime::PerCore<LockService>> clients_;
  std::shared_ptr<LockRequest> request_;
};

/// Named mutexes and reader-writer locks, shared by all clients of a memory node or a cluster.
/// Waiters get a lock in the order of arrival, and no lock is recursive. Like a `Store`, `Locks` is
/// a handle that every core of its runtime may use or copy. A name has up to 1,024 bytes.
class Locks {
 public:
  /// Takes the URLs of `Store::open`. A store and locks may share a node.
  /// Parks, and so does destroying the last copy or lease.
  static Locks open(std::string_view url, const LockOptions& options = {});

  // Moving copies, so that no handle is ever empty.
  Locks(const Locks&) = default;
  Locks& operator=(const Locks&) = default;
  ~Locks() = default;

  /// Parks until the caller has the lock. Like the calls below, throws `Errc::kFull` if the table
  /// has no space for a new name, `kConnectionLost` while a single node is out of reach, or
  /// `kUnavailable` if a cluster does not serve. A later call connects again.
  [[nodiscard]] Lease lock(std::string_view name) const;
  [[nodiscard]] Lease lock_shared(std::string_view name) const;

  /// Waits for the memory node to answer, but not for a holder to release the lock.
  [[nodiscard]] std::optional<Lease> try_lock(std::string_view name) const;
  [[nodiscard]] std::optional<Lease> try_lock_shared(std::string_view name) const;

  /// Waits in the lock's queue until the deadline.
  [[nodiscard]] std::optional<Lease> try_lock(std::string_view name, Deadline deadline) const;
  [[nodiscard]] std::optional<Lease> try_lock_shared(std::string_view name,
                                                     Deadline deadline) const;

 private:
  explicit Locks(std::shared_ptr<runtime::PerCore<LockService>> clients)
      : clients_{std::move(clients)} {}

  std::optional<Lease> acquire(std::string_view name, bool shared,
                               std::optional<Deadline> deadline) const;

  std::shared_ptr<runtime::PerCore<LockService>> clients_;
};

}  // namespace pippin::kv
