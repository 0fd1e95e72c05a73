#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <vector>

#include <pippin/runtime/runtime.h>
#include <pippin/sched/cancel.h>
#include <pippin/sched/wait_queue.h>

namespace pippin {

/// One `T` on every core, so that no core needs a lock. Each is made, used and destroyed on its own
/// core. Any fiber of the runtime may use the `Sharded`, which must be destroyed before the runtime
/// ends.
template <class T>
class Sharded {
 public:
  /// Makes each `T` from `args`, on all cores at once. Parks.
  template <class... Args>
  explicit Sharded(const Args&... args) : Sharded{Empty{}} {
    on_each_core([&] {
      Shard& shard = shards_[this_core()];
      shard.home.check("a Sharded");
      shard.value = std::make_unique<T>(args...);
    });
  }
  Sharded(const Sharded&) = delete;
  Sharded& operator=(const Sharded&) = delete;

  /// Parks.
  ~Sharded() {
    if (shards_.front().home.is_inherited()) {  // After a fork, no core is left to destroy them.
      for (Shard& shard : shards_) std::ignore = shard.value.release();
      return;
    }
    sched::require_core(
        "a Sharded was destroyed outside its runtime; let it go before run returns");
    const Shield here;
    on_each_core([this] {
      const Shield there;
      shards_[this_core()].value.reset();
    });
  }

  /// The calling core's `T`.
  T& local() const {
    const Shard& shard = shards_[this_core() % shards_.size()];
    shard.home.check("a Sharded");
    return *shard.value;
  }
  T* operator->() const { return std::addressof(local()); }

  /// Returns `fn(shard)`, called on `core`.
  template <std::invocable<T&> Fn>
  auto on(unsigned core, Fn&& fn) const {
    return on_core(core, [&] { return fn(local()); });
  }

  /// Calls `fn(shard)` on all cores at once. If it has a result, returns them all, by core.
  template <std::invocable<T&> Fn>
  auto on_each(Fn&& fn) const {
    using Result = std::remove_cvref_t<std::invoke_result_t<Fn, T&>>;
    if constexpr (std::is_void_v<Result>) {
      on_each_core([&] { fn(local()); });
    } else {
      std::vector<std::optional<Result>> slots(shards_.size());
      on_each_core([&] { slots[this_core()].emplace(fn(local())); });
      std::vector<Result> results;
      results.reserve(slots.size());
      for (std::optional<Result>& slot : slots) results.push_back(std::move(slot.value()));
      return results;
    }
  }

 private:
  struct Empty {};
  struct Shard {
    sched::Home home;
    std::unique_ptr<T> value;
  };

  /// Delegated to, so that a failure runs the destructor.
  explicit Sharded(Empty /*tag*/) : shards_(core_count()) {}

  std::vector<Shard> shards_;
};

}  // namespace pippin
