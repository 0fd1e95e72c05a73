#include <deque>
#include <thread>
#include <tuple>

#include <pippin/runtime/embedded.h>
#include <pippin/sched/channel.h>
#include <pippin/sched/fiber.h>

#include "base/fail.h"
#include "runtime/log.h"
#include "runtime/runtime.h"

namespace pippin {

struct EmbeddedRuntime::State {
  using Tasks = SharedChannel<std::unique_ptr<sched::Task>>;

  void serve(const Options& options, Promise<>& started) {
    try {
      run(options, [&] {
        for (unsigned core = 0; core < pippin::core_count(); ++core) tasks.emplace_back(1024);
        id = runtime::Core::here().runtime().id();
        started.set_value();
        on_each_core([this] { start_tasks(tasks[this_core()]); });
      });
    } catch (...) {
      failure = std::current_exception();
    }
    if (id == 0) {
      if (failure) started.set_exception(std::exchange(failure, nullptr));
      return;
    }
    abandon();
  }

  void start_tasks(Tasks& own) {
    constexpr unsigned kStartsPerYield = 64;
    set_fiber_name("embedded runtime");
    try {
      for (unsigned count = 1; std::optional task = own.receive(); ++count) {
        spawn([task = std::move(*task)] { task->run(); });
        if (count % kStartsPerYield == 0) yield();
      }
    } catch (...) {
      // Break the promises at once. The runtime's shutdown may wait for a thread that waits for one
      // of these tasks.
      abandon();
      throw;
    }
  }

  /// Breaks the promises of the tasks that have not started.
  void abandon() {
    close();
    for (Tasks& each : tasks) {
      while (each.try_receive()) {
      }
    }
  }

  void close() {
    for (Tasks& each : tasks) each.close();
  }

  std::deque<Tasks> tasks;
  sched::ForkMark made;
  std::uint64_t id = 0;
  std::exception_ptr failure;
  std::mutex stopping;
  std::jthread thread;
};

EmbeddedRuntime::EmbeddedRuntime(const Options& options) : state_{std::make_unique<State>()} {
  if (options.simulation_seed) {
    fail(Errc::kInvalidArgument, "a simulation cannot run beside threads; use pippin::simulate");
  }
  state_->made.set();
  Promise<> started;
  Future<> running = started.get_future();
  state_->thread =
      std::jthread{[state = state_.get(), options, started = std::move(started)]() mutable {
        state->serve(options, started);
      }};
  std::optional<Shield> shield;
  if (runtime::Core::of_thread() != nullptr) shield.emplace();
  running.get();
}

EmbeddedRuntime::~EmbeddedRuntime() {
  // After a fork: leak the state, whose threads are in the parent.
  if (state_->made.is_inherited()) {
    std::ignore = state_.release();
    return;
  }
  try {
    stop();
  } catch (const std::exception& error) {
    runtime::log("an embedded runtime failed: {}", error.what());
  } catch (...) {
    runtime::log("an embedded runtime failed");
  }
}

unsigned EmbeddedRuntime::core_count() const { return static_cast<unsigned>(state_->tasks.size()); }

void EmbeddedRuntime::deliver(unsigned core, std::unique_ptr<sched::Task> task) const {
  state_->made.check("an EmbeddedRuntime");
  if (core >= core_count()) {
    fail(Errc::kInvalidArgument, "there is no core {}; this runtime has {}", core, core_count());
  }
  state_->tasks[core].send(std::move(task));
}

void EmbeddedRuntime::stop() {
  state_->made.check("an EmbeddedRuntime");
  const runtime::Core* const caller = runtime::Core::of_thread();
  if (caller != nullptr && caller->runtime().id() == state_->id) {
    fail(Errc::kMisuse, "an EmbeddedRuntime was stopped by its own fiber; stop it from a thread");
  }
  const std::scoped_lock lock{state_->stopping};
  state_->close();
  if (state_->thread.joinable()) state_->thread.join();
  if (state_->failure) std::rethrow_exception(std::exchange(state_->failure, nullptr));
}

}  // namespace pippin
