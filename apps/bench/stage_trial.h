#pragma once

#include <atomic>
#include <deque>
#include <string_view>

#include "apps/bench/measurement.h"
#include "apps/ycsb/workload/zipf.h"
#include "server/server.h"

namespace pippin::bench {

/// What the clients of a staged service ask for.
struct StageLoad {
  std::string_view name;
  double skew = 0;  ///< The Zipf exponent, or 0 for uniform keys.

  // For a real server.
  unsigned pipeline = 1;
  double set_share = 0;

  // For a modeled server: the CPU time that a request costs, in microseconds.
  double front_us = 0;  ///< To poll, parse and reply.
  double hot_us = 0;    ///< To serve one of the hottest keys. It doubles as the hot set fills.
  double cold_us = 0;
  double handover_us = 0;  ///< Paid by both cores of a hand-over.
  double mixing = 1;       ///< The slowdown factor when both stages share a core.
};

std::span<const StageLoad> real_stage_loads();
std::span<const StageLoad> modelled_stage_loads();

/// A staged service, kept busy by clients in the same process. Use it on core 0.
class StageTrial {
 public:
  /// With a `store`, the service is `pippin serve` with Redis clients. With none, the service is a
  /// cost model for use in a simulation.
  StageTrial(const runtime::Stages::Options& options, const kv::Store* store, std::uint64_t keys,
             std::span<const StageLoad> loads);

  ~StageTrial() { stages().close(); }

  /// Puts the keys that the clients ask for. Parks.
  static void fill(const kv::Store& store, std::uint64_t keys);

  runtime::Stages& stages() { return server_ ? server_->stages() : *stages_; }

  void turn_to(std::size_t load) { load_ = load; }
  std::uint64_t requests() const;

  /// Parks for the window.
  Measurement measure(Duration window) const;

 private:
  class Client;
  class RealClient;
  class ModelClient;

  struct alignas(kCacheLine) Count {
    std::atomic<std::uint64_t> requests = 0;
  };

  std::uint64_t keys_;
  std::span<const StageLoad> loads_;
  std::vector<std::optional<ycsb::Zipf>> distributions_;
  std::atomic<std::size_t> load_ = 0;
  std::deque<Count> counts_;
  std::unique_ptr<serve::Server> server_;
  std::unique_ptr<runtime::Stages> stages_;
};

}  // namespace pippin::bench
