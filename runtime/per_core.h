#pragma once

#include <ranges>
#include <vector>

#include <pippin/runtime/runtime.h>

#include "base/fail.h"
#include "runtime/runtime.h"

namespace pippin::runtime {

/// Services of one core that stop together, the newest first.
class ServiceSet {
 public:
  /// As `Core::start`, on the calling core.
  template <class T, class... Args>
  T& start(Args&&... args) {
    T& service = Core::here().start<T>(std::forward<Args>(args)...);
    services_.push_back(&service);
    return service;
  }

  /// Parks.
  void stop() {
    for (Service* const service : services_ | std::views::reverse) Core::here().stop(*service);
  }

 private:
  std::vector<Service*> services_;
};

/// An instance of a service on every core of a runtime, such as a store's back end or a connection.
/// If it is destroyed outside the runtime, the instances stop with the runtime.
template <class T>
class PerCore {
 public:
  /// Calls `start` on each core, to start the instance and the services that it needs. If `start`
  /// throws, the services that have started are stopped. `what` names the object in messages, such
  /// as "a store". Parks.
  PerCore(const char* what, FunctionRef<T&(ServiceSet&)> start)
      : PerCore{what, Core::here().runtime()} {
    on_each_core([&] {
      const unsigned core = this_core();
      instances_[core] = &start(services_[core]);
    });
  }
  PerCore(const PerCore&) = delete;
  PerCore& operator=(const PerCore&) = delete;

  /// Parks.
  ~PerCore() {
    Core* const caller = Runtime::calling_core(runtime_id_);
    if (caller == nullptr || caller->runtime().is_stopping_services()) return;
    caller->runtime().call_all({sched::Role::kService},
                               [this] { services_[Core::here().index()].stop(); });
  }

  /// The calling core's instance.
  T& here() const {
    const Core* const core = Runtime::calling_core(runtime_id_);
    if (core == nullptr) [[unlikely]] {
      fail(Errc::kMisuse,
           "{} can be used only on a fiber of the runtime that opened it; the child of a fork must "
           "open its own",
           what_);
    }
    return *instances_[core->index()];
  }

 private:
  // The public constructor delegates to this one, so that the destructor runs if `start` throws.
  PerCore(const char* what, Runtime& runtime)
      : what_{what},
        runtime_id_{runtime.id()},
        instances_(runtime.core_count()),
        services_(runtime.core_count()) {}

  const char* what_;
  std::uint64_t runtime_id_;
  std::vector<T*> instances_;
  std::vector<ServiceSet> services_;
};

}  // namespace pippin::runtime
