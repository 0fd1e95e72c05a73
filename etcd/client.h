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

/// What a cluster needs of etcd: a few keys of its own, some of them on leases. For the fibers of
/// one core. Calls park, cancellably. They throw `Errc::kUnavailable` if no endpoint answers, and a
/// change may then have been made or not; and `Errc::kFull` if etcd has reached its quota.
class EtcdClient {
 public:
  using Revision = std::int64_t;
  using Lease = std::int64_t;

  struct Entry {
    std::string key;
    std::string value;
    Revision changed = 0;
  };

  /// Enough of what a read found to tell later whether anything has changed.
  struct Mark {
    Revision revision = 0;
    std::size_t keys = 0;
  };

  struct Grant {
    Lease lease = 0;
    Duration length{};  ///< etcd grants no less than one and a half of its election time-outs.
  };

  struct Snapshot {
    Mark mark() const { return {revision, entries.size()}; }

    Revision revision = 0;
    std::vector<Entry> entries{};  ///< In the order of their keys.
  };

  /// In a simulation, it is a simulated one.
  static std::unique_ptr<EtcdClient> open(const ClusterUrl& locator, const rdma::Options& options);

  virtual ~EtcdClient() = default;

  /// All keys that start with `prefix`, as they are at one moment of the call.
  virtual Snapshot read(std::string_view prefix) = 0;

  /// Returns once any of them may have changed since the read that gave `seen`. An endpoint that
  /// has stopped says nothing, so it makes sure that etcd still answers every `period`.
  virtual void await_change(std::string_view prefix, Mark seen, Duration period) = 0;

  /// Sets a key if it was last changed at `changed`, or with 0, is absent. Returns whether it was.
  /// If so, and `erased` is not empty, that key is removed at the same moment.
  virtual bool swap(std::string_view key, Revision changed, std::string_view value,
                    std::string_view erased) = 0;

  virtual Grant grant(Duration length) = 0;

  /// Each returns false if the lease has lapsed. The key lasts as long as the lease.
  virtual bool renew(Lease lease) = 0;
  virtual bool put(std::string_view key, std::string_view value, Lease lease) = 0;

  virtual void revoke(Lease lease) = 0;
};

/// Throws `Errc::kUnavailable` in a build without libcurl.
std::unique_ptr<EtcdClient> open_etcd(const ClusterUrl& locator, const rdma::Options& options);

/// Calls `work` again while it finds etcd unavailable, as during an election, for up to `patience`.
void persist(Duration patience, FunctionRef<void()> work);

}  // namespace pippin::etcd
