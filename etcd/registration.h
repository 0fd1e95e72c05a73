#pragma once

#include "etcd/client.h"

namespace pippin::etcd {

/// A key that etcd has for as long as this process keeps saying so. Calls park.
class Registration {
 public:
  Registration(EtcdClient& etcd_client, std::string key, Duration lease)
      : etcd_{etcd_client}, key_{std::move(key)}, length_{lease} {}

  /// Renews the lease and publishes `value()`; then rests until either is due again. Returns false
  /// if the lease has lapsed, and the next call takes a new one. Throws as `EtcdClient` does.
  bool keep(FunctionRef<std::string()> value);

  /// Whether etcd has taken the value since the lease was granted.
  bool is_published() const { return published_.has_value(); }

  /// How long etcd keeps the key of a process that has died, which may be more than was asked for.
  Duration granted() const { return granted_; }

  /// Call with what etcd has. A put that had timed out may have landed after a later one.
  void note(std::string value) {
    if (published_) published_ = std::move(value);
  }

  /// Returns whether the others have been told. It tries only briefly, even if cancelled.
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

/// Repeats `step` until the fiber is cancelled, with a `pause` after each failure, of which it logs
/// a few if it is to. Only `Errc::kMisuse` ends it.
[[noreturn]] void repeat_forever(Duration pause, bool logs, FunctionRef<void()> step);

}  // namespace pippin::etcd
