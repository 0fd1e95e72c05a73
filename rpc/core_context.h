#pragma once

#include <array>
#include <map>
#include <memory>
#include <set>

#include <pippin/histogram.h>

#include "runtime/core.h"

namespace pippin::rpc {

class Port;
class Session;

/// A part of a link that its core polls on every turn of the loop. The methods are as in
/// `runtime::Service`.
class Polled : public ListHook {
 public:
  virtual ~Polled() = default;
  virtual bool poll() noexcept = 0;
  virtual bool prepare_to_sleep() noexcept = 0;
};

/// Rung after all the fibers of a turn have run, to send what they posted in one batch.
class Doorbell : public ListHook {
 public:
  virtual ~Doorbell() = default;
  virtual void ring() noexcept = 0;
};

enum class Side { kClient, kServer };
enum class Outcome { kOk, kFailed, kTimedOut, kCancelled };

/// One side's counters for one method.
struct Meter {
  void count(Outcome outcome, Duration took) {
    ++calls[static_cast<std::size_t>(outcome)];
    latencies.record(static_cast<std::uint64_t>(took.count()));
  }

  std::array<std::uint64_t, 4> calls{};
  std::uint64_t in_flight = 0;
  std::uint64_t request_bytes = 0;
  std::uint64_t response_bytes = 0;
  Histogram latencies;
};

/// The per-core context of RPC: one runtime service for all of a core's connections.
class CoreContext final : public runtime::Service {
 public:
  struct Counters {
    std::array<std::uint64_t, 2> connections{};  ///< By `Side`.
    std::uint64_t reconnections = 0;
    std::uint64_t frames = 0;
    std::uint64_t doorbells = 0;
    std::uint64_t copied_bytes = 0;
    std::uint64_t gathered_bytes = 0;
    std::uint64_t staged_bytes = 0;
  };

  /// The calling core's context, started on first use.
  static CoreContext& here();

  explicit CoreContext(runtime::Core& core) : core_{core} {}

  runtime::Core& core() const { return core_; }
  Counters& counters() { return counters_; }
  Meter& meter(Side side, const std::string& method) { return meters_[{side, method}]; }

  /// Polls `polled` on every turn until it is destroyed.
  void watch(Polled& polled) { polled_.push_back(polled); }

  void ring_after_turn(Doorbell& doorbell) {
    if (!doorbell.is_linked()) due_.push_back(doorbell);
  }

  /// The sessions that must be closed when the core stops.
  std::set<std::shared_ptr<Session>>& sessions() { return sessions_; }

  /// The `Port` that the core's links on this RDMA device and port share.
  std::weak_ptr<Port>& port(const void* device, unsigned number) {
    return ports_[{device, number}];
  }

  bool poll() noexcept override;
  bool prepare_to_sleep() noexcept override;
  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  runtime::Core& core_;
  IntrusiveList<Polled> polled_;
  IntrusiveList<Doorbell> due_;
  Counters counters_;
  std::map<std::pair<Side, std::string>, Meter> meters_;
  std::set<std::shared_ptr<Session>> sessions_;
  std::map<std::pair<const void*, unsigned>, std::weak_ptr<Port>> ports_;
};

}  // namespace pippin::rpc
