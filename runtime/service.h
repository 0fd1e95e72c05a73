#pragma once

namespace pippin::runtime {

class Metrics;

/// The per-core instance of something that lives as long as the core, such as a connection to a
/// memory node. Its constructor starts it. Services stop in the reverse order of starting, after
/// the program's fibers have ended. Every call comes from the service's own core.
class Service {
 public:
  Service() = default;
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  virtual ~Service() = default;

  /// Called on every turn of the loop. Returns whether there was work. Must not park.
  virtual bool poll() noexcept { return false; }

  /// Called before the core sleeps. Either makes sure that new work will wake the core, through a
  /// `Poller::Watch`, or returns false to keep it awake. Must not park.
  virtual bool prepare_to_sleep() noexcept { return true; }

  /// Called on a fiber, so it may park, and polling goes on meanwhile. Destruction follows.
  virtual void stop() noexcept {}

  /// Whether the service might end a wait that otherwise only a fiber could end. If so, the runtime
  /// reports no deadlock.
  virtual bool may_wake_any_fiber() const { return false; }

  /// Adds the service's counters to a scrape. Must not park.
  virtual void report(Metrics& /*metrics*/) const {}
};

}  // namespace pippin::runtime
