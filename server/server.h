#pragma once

#include <atomic>

#include "server/core_state.h"
#include "server/settings.h"

namespace pippin::serve {

/// What all clients of a front end share. It holds no data: that is all in the store.
class Server {
 public:
  /// Construct and destroy the server on core 0. Both park.
  Server(Settings settings, const kv::Store& store);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  const Settings& settings() const { return settings_; }
  const kv::Store& store() const { return store_; }
  runtime::Stages& stages() const { return *stages_; }

  /// The calling core's state.
  CoreState& core_state() const { return *core_states_[runtime::Core::of_thread()->index()]; }

  /// Compares in constant time, so that timing reveals nothing about the password.
  bool is_password(std::string_view guess) const;

  /// Sums the figures of all cores. Parks.
  Counters counters() const;

  std::int64_t uptime_seconds() const;

  /// Schedules a flush of database 0 for `time`, replacing any flush scheduled earlier. Parks.
  void flush_at(Time time);

  std::atomic<std::uint64_t> connections = 0;
  std::atomic<std::uint64_t> last_client = 0;

 private:
  // The public constructor delegates to this one, so that the destructor runs if it throws.
  Server(const kv::Store& store, Settings settings);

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
