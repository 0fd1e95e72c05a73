#include "runtime/runtime.h"

#include "base/fail.h"
#include "runtime/log.h"

namespace pippin::runtime {

using sched::Role;

namespace {

std::string udp_of(const Options& options) {
  const char* const variable = std::getenv("PIPPIN_UDP");  // NOLINT(concurrency-mt-unsafe)
  return options.udp.empty() && variable != nullptr ? variable : options.udp;
}

std::string message_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return quote(error.what());
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

void log_dropped_failure(const std::exception_ptr& failure) {
  log("a fiber failed, and its parent was unwound before joining it: {}", message_of(failure));
}

}  // namespace

/// Lets a fiber of core 0 wait for a request to stop, which may come from any thread.
class Runtime::StopListener final : public Service {
 public:
  StopListener(sched::Scheduler& scheduler, const std::atomic<bool>& requested)
      : scheduler_{scheduler}, requested_{requested} {}

  void wait() {
    waiter_ = &scheduler_.current();
    while (waiter_ != nullptr) scheduler_.park();
  }

  bool poll() noexcept override {
    if (waiter_ == nullptr || !requested_.load(std::memory_order_acquire)) return false;
    scheduler_.unpark(*std::exchange(waiter_, nullptr));
    return true;
  }

  bool prepare_to_sleep() noexcept override { return !poll(); }

 private:
  sched::Scheduler& scheduler_;
  const std::atomic<bool>& requested_;
  sched::FiberState* waiter_ = nullptr;
};

Runtime::Runtime(const Options& options, const sched::TimeSource& time, std::uint64_t seed)
    : io_{options.io}, udp_{udp_of(options)}, blocking_pool_{options.blocking_threads} {
  if (options.cores == 0 || options.cores > kMaxCores) {
    fail(Errc::kInvalidArgument, "cannot run {} cores; the limit is {}", options.cores, kMaxCores);
  }
  if (options.stall_threshold.count() < 0 || options.stall_threshold > std::chrono::hours{24}) {
    fail(Errc::kInvalidArgument, "a stall_threshold of {} ms is out of range; give 0 to 24 hours",
         options.stall_threshold.count());
  }
  Random seeds{seed};
  for (unsigned index = 0; index < options.cores; ++index) {
    const sched::Scheduler::Options scheduling{
        .stack_size = options.stack_size,
        .on_stray_failure = [this](std::exception_ptr failure) { abort(std::move(failure)); },
        .on_service_failure = std::bind_front(&Runtime::abort_for_service, this),
        .on_dropped_failure = log_dropped_failure,
        .wake = [this, index] { core(index).poller().wake(); },
        .core = index};
    cores_.push_back(std::make_unique<Core>(*this, index, time, scheduling, seeds.next()));
    calls_.push_back(&core(index).start<Calls>(core(index), options.cores));
  }
  stop_listener_ = &core(0).start<StopListener>(core(0).scheduler(), stop_requested_);
}

Runtime::~Runtime() = default;

void Runtime::launch(FunctionRef<void()> main) {
  for (const auto& each : cores_) permanent_services_.push_back(each->service_count());
  core(0).scheduler().spawn(supervisor_, {Role::kService}, [this, main] {
    set_fiber_name("supervisor");
    try {
      supervise(main);
    } catch (...) {
      abort(std::current_exception());
    }
    finished_.store(true, std::memory_order_release);
    for (const auto& each : cores_) each->poller().wake();
  });
}

void Runtime::supervise(FunctionRef<void()> main) {
  core(0).scheduler().spawn(supervisor_, {Role::kProgram}, [this, main] {
    set_fiber_name("main");
    try {
      main();
      abort(nullptr);
    } catch (const Cancelled&) {
      abort(nullptr);
    } catch (...) {
      abort(std::current_exception());
    }
  });
  stop_listener_->wait();

  // Services may stop only when no core has a fiber of the program left that could use them. A
  // fiber that unwinds may start new fibers on a core that was already done, so repeat until a
  // round finds that no fiber has started.
  const auto cancel_everywhere = [this] {
    std::atomic<std::uint64_t> latecomers = 0;
    call_all({Role::kService}, [&] { latecomers += Core::here().scheduler().cancel_program(); });
    return latecomers.load();
  };
  std::uint64_t before = cancel_everywhere();
  for (std::uint64_t after = 0; (after = cancel_everywhere()) != before;) before = after;
  stopping_services_ = true;
  call_all({Role::kService},
           [this] { Core::here().stop_services(permanent_services_[this_core()]); });
}

void Runtime::abort(std::exception_ptr failure) {
  {
    const std::scoped_lock lock{failure_mutex_};
    if (!failure_) failure_ = std::move(failure);
  }
  stop_requested_.store(true, std::memory_order_release);
  core(0).poller().wake();
}

// Logs at once, because fibers that wait for the service may keep `run` from ever throwing.
void Runtime::abort_for_service(const sched::FiberState& fiber, std::exception_ptr failure) {
  log("{} failed, which stops the runtime: {}", label_of(fiber.number, fiber.name.data()),
      message_of(failure));
  // The failure of a `FiberGroup` cannot hang the shutdown: its fibers are cancelled, and whoever
  // waits for the group can be unwound.
  if (!fiber.fiber_set->is_group) has_failed_service_ = true;
  abort(std::move(failure));
}

void Runtime::rethrow_failure() const {
  const std::scoped_lock lock{failure_mutex_};
  if (failure_) std::rethrow_exception(failure_);
}

void Runtime::call(unsigned core, sched::InheritedAttributes inherited, FunctionRef<void()> fn) {
  if (core >= core_count()) {
    fail(Errc::kInvalidArgument, "there is no core {}; this runtime has {}", core, core_count());
  }
  Calls::Call one{core, fn};
  calls_of(this_core()).make({&one, 1}, inherited);
}

void Runtime::call_all(sched::InheritedAttributes inherited, FunctionRef<void()> fn) {
  std::vector<Calls::Call> all;
  all.reserve(core_count());
  for (unsigned index = 0; index < core_count(); ++index) all.push_back({index, fn});
  calls_of(this_core()).make(all, inherited);
}

}  // namespace pippin::runtime
