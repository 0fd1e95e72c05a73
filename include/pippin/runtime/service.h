#pragma once

#include <concepts>
#include <memory>
#include <utility>

namespace pippin {

namespace runtime {
class Core;
}

/// Something that a core polls on every turn of its loop, such as a device's queue. It lives until
/// the runtime stops: after the program's fibers have ended, services stop in the reverse order of
/// starting. Every call but `wake` comes from the service's own core, and an exception from any of
/// them stops the runtime.
class Service {
 public:
  Service();
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  virtual ~Service() = default;

  /// Returns whether there was work. It may wake or spawn fibers, but must not park.
  virtual bool poll() { return false; }

  /// Asked before the core sleeps. Return false to keep it awake. By default, polls once more.
  virtual bool may_sleep() { return !poll(); }

  /// Called on a fiber, so it may park, and polling goes on meanwhile. Destruction follows.
  virtual void stop() {}

  /// Makes the core poll soon, even if it sleeps. Any thread may call it until `stop` returns.
  void wake() const;

 private:
  runtime::Core& core_;
};

// Not for programs to name.
namespace runtime {
void adopt(std::unique_ptr<pippin::Service> service);
}

/// Constructs a service on the calling core, which may park, and polls it from then on.
template <std::derived_from<Service> T, class... Args>
T& start_service(Args&&... args) {
  auto service = std::make_unique<T>(std::forward<Args>(args)...);
  T& started = *service;
  runtime::adopt(std::move(service));
  return started;
}

}  // namespace pippin
