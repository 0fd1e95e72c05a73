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
class LockClient;

struct LockOptions {
  /// The size of the embedded memory node of `shm://`, as in a store's `Options`.
  std::uint64_t memory = 0;

  /// How long a holder that has died or stands still keeps its lock: 10 ms to an hour. A live one
  /// renews it by itself. All clients of a table must give the same.
  std::chrono::milliseconds lease = std::chrono::seconds{5};

  /// Locks in different tables of one memory node have nothing to do with each other. 1 to 48
  /// bytes.
  std::string table = "default";

  /// How many names the table has room for. Whoever first opens it decides. With 0, a million, or
  /// as many as fit in a sixteenth of the node. A name keeps its place as long as the node lasts.
  std::uint64_t names = 0;

  rdma::Options fabric{};
};

/// A hold on a lock, for use on the core that took it. Destroying it frees the lock, without
/// waiting for that.
class Lease {
 public:
  Lease(Lease&& other) noexcept = default;
  Lease& operator=(Lease other) noexcept;
  ~Lease();

  /// The fencing token: greater than that of every earlier hold on this name. Whatever the lock
  /// protects should refuse a token below one that it has seen.
  std::uint64_t token() const;

  /// While it is true, nobody else holds the lock against this lease. It turns false for good if
  /// the lease could not be renewed in time.
  bool is_valid() const;

  /// Frees the lock, and parks until that is done. Returns whether the lease was still valid.
  bool unlock();

 private:
  friend class Locks;

  Lease(std::shared_ptr<runtime::PerCore<LockClient>> clients,
        std::shared_ptr<LockRequest> request);
  LockRequest& request() const;

  std::shared_ptr<runtime::PerCore<LockClient>> clients_;
  std::shared_ptr<LockRequest> request_;
};

/// Mutexes and reader-writer locks by name, shared by all clients of a memory node. Waiters enter
/// in the order in which they came, and none is recursive. Like a `Store`, it is a handle that
/// every core of its runtime may use or copy. A name has up to 1,024 bytes.
class Locks {
 public:
  /// Takes the URLs of `Store::open`, but not a cluster's. A store and locks may share a node.
  /// Parks, and so does the end of the last copy or lease.
  static Locks open(std::string_view url, const LockOptions& options = {});

  // Moving copies, so that no handle is ever empty.
  Locks(const Locks&) = default;
  Locks& operator=(const Locks&) = default;
  ~Locks() = default;

  /// Parks until it has the lock. Like those below, throws `Errc::kFull` if the table has no room
  /// for a new name, or `kConnectionLost`.
  [[nodiscard]] Lease lock(std::string_view name) const;
  [[nodiscard]] Lease lock_shared(std::string_view name) const;

  /// Waits for the memory node, but for no holder.
  [[nodiscard]] std::optional<Lease> try_lock(std::string_view name) const;
  [[nodiscard]] std::optional<Lease> try_lock_shared(std::string_view name) const;

  /// Waits in line until the deadline.
  [[nodiscard]] std::optional<Lease> try_lock(std::string_view name, Deadline deadline) const;
  [[nodiscard]] std::optional<Lease> try_lock_shared(std::string_view name,
                                                     Deadline deadline) const;

 private:
  explicit Locks(std::shared_ptr<runtime::PerCore<LockClient>> clients)
      : clients_{std::move(clients)} {}

  std::optional<Lease> acquire(std::string_view name, bool shared,
                               std::optional<Deadline> patience) const;

  std::shared_ptr<runtime::PerCore<LockClient>> clients_;
};

}  // namespace pippin::kv
