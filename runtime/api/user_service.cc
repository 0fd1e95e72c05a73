#include <pippin/runtime/service.h>

#include "runtime/runtime.h"

namespace pippin {
namespace runtime {
namespace {

/// Wraps a service of the program, and enforces the rules that Pippin's own services follow: a poll
/// must not park, and no exception may escape.
class UserService final : public Service {
 public:
  UserService(Core& core, std::unique_ptr<pippin::Service> service)
      : core_{core}, service_{std::move(service)} {}

  bool poll() noexcept override { return ask(&pippin::Service::poll, false); }
  bool prepare_to_sleep() noexcept override { return ask(&pippin::Service::may_sleep, true); }
  bool may_wake_any_fiber() const override { return true; }

  void stop() noexcept override {
    try {
      service_->stop();
    } catch (...) {
      core_.runtime().abort(std::current_exception());
    }
    out_of_service_ = true;
    // Fibers that the service's last polls started may still use the service, so end them first.
    core_.scheduler().cancel_program();
    service_.reset();
  }

 private:
  bool ask(bool (pippin::Service::*question)(), bool otherwise) noexcept {
    if (out_of_service_) return otherwise;
    try {
      const sched::NoParking no_parking{core_.scheduler()};
      return ((*service_).*question)();
    } catch (...) {
      out_of_service_ = true;
      core_.runtime().abort(std::current_exception());
      return otherwise;
    }
  }

  Core& core_;
  std::unique_ptr<pippin::Service> service_;
  bool out_of_service_ = false;
};

}  // namespace

void adopt(std::unique_ptr<pippin::Service> service) {
  Core& core = Core::here();
  core.start<UserService>(core, std::move(service));
}

}  // namespace runtime

Service::Service() : core_{runtime::Core::here()} {}

void Service::wake() const {
  // Wake through the scheduler's inbox, so that a core which is about to sleep takes another turn.
  core_.scheduler().wake_loop();
}

}  // namespace pippin
