#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include <pippin/function_ref.h>
#include <pippin/runtime/runtime.h>

#include "runtime/blocking_pool.h"
#include "runtime/calls.h"
#include "runtime/core.h"

namespace pippin::runtime {

/// The cores of one compute node, and the order in which they start and stop. It owns no thread:
/// somebody steps every core until `finished()`.
class Runtime {
 public:
  static constexpr unsigned kMaxCores = 1024;

  /// `options.cores` must be given. `seed` fixes all randomness of the cores.
  Runtime(const Options& options, const sched::TimeSource& time, std::uint64_t seed);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  /// Unique among all the runtimes that the process ever has, unlike the object's address.
  std::uint64_t id() const { return id_; }

  /// The calling thread's core if it belongs to the runtime `id`, and otherwise null. That runtime
  /// need not exist any more.
  static Core* calling_core(std::uint64_t id) {
    Core* const core = Core::of_thread();
    return core != nullptr && core->runtime().id() == id ? core : nullptr;
  }

  unsigned core_count() const { return static_cast<unsigned>(cores_.size()); }
  Core& core(unsigned index) const { return *cores_[index]; }
  Calls& calls_of(unsigned index) const { return *calls_[index]; }
  BlockingPool& blocking_pool() { return blocking_pool_; }
  Io io() const { return io_; }
  const std::string& udp() const { return udp_; }

  /// Keeps `shared` alive until the cores and their services are destroyed. Call on core 0.
  void keep(std::shared_ptr<void> shared) { kept_.push_back(std::move(shared)); }

  /// Queues `main` on core 0; when it ends, the runtime stops. Call once, before any step. Services
  /// that were started before this run to the very end, and get no `stop`.
  void launch(FunctionRef<void()> main);

  /// Stops the runtime early. The first failure is the one that is kept. Any thread may call it.
  void abort(std::exception_ptr failure);

  bool is_stopping() const { return stop_requested_; }
  bool is_stopping_services() const { return stopping_services_; }
  bool has_failed_service() const { return has_failed_service_; }
  bool finished() const { return finished_.load(std::memory_order_acquire); }

  /// Once finished, throws what `main` threw or `abort` was given.
  void rethrow_failure() const;

  /// From a fiber: runs `fn` on one core, or on all, in fibers with the attributes `inherited`.
  void call(unsigned core, sched::InheritedAttributes inherited, FunctionRef<void()> fn);
  void call_all(sched::InheritedAttributes inherited, FunctionRef<void()> fn);

 private:
  class StopListener;

  void supervise(FunctionRef<void()> main);
  void abort_for_service(const sched::FiberState& fiber, std::exception_ptr failure);

  static inline std::atomic<std::uint64_t> last_id_ = 0;

  std::uint64_t id_ = ++last_id_;
  Io io_;
  std::string udp_;
  std::vector<std::shared_ptr<void>> kept_;
  std::vector<std::unique_ptr<Core>> cores_;
  BlockingPool blocking_pool_;
  std::vector<Calls*> calls_;
  StopListener* stop_listener_ = nullptr;
  std::vector<std::size_t> permanent_services_;
  sched::FiberSet supervisor_;
  std::atomic<bool> stop_requested_ = false;
  std::atomic<bool> stopping_services_ = false;
  std::atomic<bool> has_failed_service_ = false;
  std::atomic<bool> finished_ = false;
  mutable std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

}  // namespace pippin::runtime
