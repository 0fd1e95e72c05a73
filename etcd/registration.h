#pragma once

#include "etcd/client.h"

namespace pippin::etcd {

/// A key that stays in etcd for as long as this process keeps renewing its lease. Calls park.
class Registration {
 public:
  Registration(EtcdClient& etcd_client, std::string key, Duration lease)
      : etcd_{etcd_client}, key_{std::move(key)}, length_{lease} {}

  /// Renews the lease and publishes `value()`, then sleeps until the next renewal is due or the
  /// value changes. Returns false if the lease has lapsed; the next call then takes a new lease.
  /// Throws as `EtcdClient` does.
  bool keep(FunctionRef<std::string()> value);

  /// Whether etcd has accepted a value under the current lease.
  bool is_published() const { return published_.has_value(); }

  /// How long etcd keeps the key after this process dies. This may be longer than the lease that
  /// was requested.
  Duration granted() const { return granted_; }

  /// Call with the value that a read has found in etcd, so that `keep` corrects a stale value. A
  /// put that timed out may have been applied after a later put.
  void note(std::string value) {
    if (published_) published_ = std::move(value);
  }

  /// Revokes the lease, which removes the key, and returns whether that succeeded. It tries only
  /// briefly, and does so even if the fiber is cancelled.
  bool withdraw() noexcept;

 private:
  void take_lease();

  EtcdClient& etcd_;
  std::string key_;
  Duration length_;
  Duration granted_ = length_;
  EtcdClient::Lease lease_ = 0;
  std::optional<std::string> published_;
};

/// Repeats `step` until the fiber is cancelled, and sleeps for `pause` after each failure. If
/// `logs` is true, it logs at most one failure every 10 seconds. The only error that it passes on
/// is `Errc::kMisuse`.
[[noreturn]] void repeat_forever(Duration pause, bool logs, FunctionRef<void()> step);

}  // namespace pippin::etcd
