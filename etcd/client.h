#pragma once

#include <memory>

#include <pippin/function_ref.h>
#include <pippin/rdma/options.h>

#include "rdma/fabric.h"

namespace pippin::etcd {

inline constexpr std::string_view kScheme = "etcd";

/// `etcd://HOST:PORT,HOST:PORT/NAME`.
struct ClusterUrl {
  /// Throws `Errc::kInvalidArgument`.
  static ClusterUrl parse(std::string_view url);

  std::string to_string() const;

  std::vector<HostPort> endpoints;
  std::string name;
};

/// The part of etcd that a cluster needs: a few keys under the cluster's own prefix, some of them
/// attached to leases. A client serves the fibers of one core.
///
/// Calls park, cancellably. They throw `Errc::kUnavailable` if no endpoint answers, in which case a
/// change may or may not have been made, and `Errc::kFull` if etcd has reached its quota.
class EtcdClient {
 public:
  using Revision = std::int64_t;
  using Lease = std::int64_t;

  struct Entry {
    std::string key;
    std::string value;
    Revision changed = 0;
  };

  /// Enough of a read's result to tell later whether any of the keys has changed.
  struct Mark {
    Revision revision = 0;
    std::size_t keys = 0;
  };

  struct Grant {
    Lease lease = 0;
    Duration length{};  ///< etcd grants at least 1.5 times its election time-out.
  };

  struct Snapshot {
    Mark mark() const { return {revision, entries.size()}; }

    Revision revision = 0;
    std::vector<Entry> entries{};  ///< Sorted by key.
  };

  /// In a simulation, returns a client of the `SimulatedEtcd`.
  static std::unique_ptr<EtcdClient> open(const ClusterUrl& locator, const rdma::Options& options);

  virtual ~EtcdClient() = default;

  /// Returns all keys that start with `prefix`, as of one moment during the call.
  virtual Snapshot read(std::string_view prefix) = 0;

  /// Returns once a key that starts with `prefix` may have changed since the read that gave `seen`.
  /// A watch on a stalled endpoint stays silent, so the call checks every `period` that etcd still
  /// answers.
  virtual void await_change(std::string_view prefix, Mark seen, Duration period) = 0;

  /// Compare-and-swap (CAS): sets the key if it was last changed at revision `changed`, where 0
  /// means that the key must be absent. Returns whether the key was set. If `erased` is not empty,
  /// a successful call removes that key in the same transaction.
  virtual bool swap(std::string_view key, Revision changed, std::string_view value,
                    std::string_view erased) = 0;

  virtual Grant grant(Duration length) = 0;

  /// `renew` and `put` return false if the lease has lapsed. A key that `put` writes lasts as long
  /// as the lease.
  virtual bool renew(Lease lease) = 0;
  virtual bool put(std::string_view key, std::string_view value, Lease lease) = 0;

  virtual void revoke(Lease lease) = 0;
};

/// Throws `Errc::kUnavailable` in a build without libcurl.
std::unique_ptr<EtcdClient> open_etcd(const ClusterUrl& locator, const rdma::Options& options);

/// Retries `work` for up to `timeout` while it throws `Errc::kUnavailable`, as it does during an
/// election in etcd.
void persist(Duration timeout, FunctionRef<void()> work);

}  // namespace pippin::etcd
