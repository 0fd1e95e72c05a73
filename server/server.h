#pragma once

#include <atomic>

#include "server/core_state.h"
#include "server/settings.h"

namespace pippin::serve {

/// What all clients of a front end share. It holds no data: that is all in the store.
class Server {
 public:
  /// Make and destroy it on core 0. Both park.
  Server(Settings settings, const kv::Store& store);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  const Settings& settings() const { return settings_; }
  const kv::Store& store() const { return store_; }
  runtime::Stages& stages() const { return *stages_; }

  /// The calling core's.
  CoreState& core_state() const { return *core_states_[runtime::Core::of_thread()->index()]; }

  /// Takes as long for any guess.
  bool is_password(std::string_view guess) const;

  /// Sums those of every core. Parks.
  Figures figures() const;

  std::int64_t uptime_seconds() const;

  /// Flushes database 0 at a time, in the place of any earlier such order. Parks.
  void flush_at(Time time);

  std::atomic<std::uint64_t> connections = 0;
  std::atomic<std::uint64_t> last_client = 0;

 private:
  Server(const kv::Store& store, Settings settings);  // Lets a failure run the destructor.

  Settings settings_;
  kv::Store store_;
  runtime::Core& first_core_ = runtime::Core::here();
  Time started_ = Clock::now();
  std::vector<CoreState*> core_states_ = std::vector<CoreState*>(core_count());
  std::unique_ptr<runtime::Stages> stages_;
  Time flush_due_ = sched::kNever;
  sched::FiberSet flusher_;
};

}  // namespace pippin::serve
