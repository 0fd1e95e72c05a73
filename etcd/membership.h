#pragma once

#include <optional>
#include <string>

#include "etcd/registration.h"

namespace pippin::etcd {

/// Keeps a process in a group whose configuration lives in etcd: a store's cluster with its map, or
/// a file system with its chain.
///
/// Each member keeps its *status* in a key that is attached to a lease. Every member watches all
/// keys, and computes from them what the configuration should be. All members come to the same
/// result, so any of them may store it, by a compare-and-swap (CAS) that fails if another member
/// was quicker. Calls park, cancellably.
class Membership {
 public:
  struct Options {
    std::string group;  ///< The group's name in logs and fiber names, such as "cluster".
    std::string configuration_key;
    std::string members_prefix;
    std::string name;  ///< This member's key is `members_prefix` followed by this name.
    Duration lease{};
    bool logs = true;
  };

  struct Plan {
    std::optional<std::string> next{};  ///< The new configuration, unless it should stay as it is.
    /// `next` must wait until the other members have had time to start.
    bool is_held_back = false;
  };

  /// The part that differs between a store's cluster and a file system.
  class Participant {
   public:
    virtual ~Participant() = default;

    virtual std::string status() const = 0;

    /// Checks a status that was found under this member's own key. If another process wrote the
    /// status, returns an error message for the user.
    virtual std::optional<std::string> rival_in(std::string_view status) const = 0;

    /// Adopts the configuration in `keys`, and plans the next configuration. If `awaits_others` is
    /// true, this member has only just started, and must not yet drop the members that are absent.
    virtual Plan plan(const EtcdClient::Snapshot& keys, bool awaits_others) = 0;
  };

  Membership(EtcdClient& etcd_client, Options options)
      : etcd_{etcd_client},
        options_{std::move(options)},
        registration_{etcd_client, options_.members_prefix + options_.name, options_.lease} {}

  /// Keeps the lease and reconciles the configuration until the fiber is cancelled. It waits out
  /// any failure of etcd, and throws `Errc::kMisuse` if another process has this member's name.
  [[noreturn]] void run(Participant& self);

  /// Whether etcd has this member's status, and the configuration needs no change.
  bool is_current() const { return is_current_; }

  Registration& registration() { return registration_; }

 private:
  void reconcile(Participant& self);

  EtcdClient& etcd_;
  Options options_;
  Registration registration_;
  Time started_ = Clock::now();
  bool is_current_ = false;
};

}  // namespace pippin::etcd
