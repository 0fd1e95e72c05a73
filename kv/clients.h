#pragma once

#include <memory>
#include <vector>

#include "kv/client.h"
#include "runtime/runtime.h"

namespace pippin::kv {

/// Every member of `Statistics`.
inline constexpr std::array kCounters{
    &Statistics::verbs,        &Statistics::doorbells,        &Statistics::messages,
    &Statistics::cas_failures, &Statistics::combined_locally, &Statistics::combined_globally,
    &Statistics::absorbed,     &Statistics::queued,           &Statistics::queue_timeouts,
    &Statistics::heap_bytes};

/// An open store: a client on every core of a runtime. If it is destroyed outside the runtime, they
/// stop with the runtime.
class Clients {
 public:
  /// Parks.
  Clients(const std::shared_ptr<rdma::Fabric>& fabric, const Options& options);
  Clients(const Clients&) = delete;
  Clients& operator=(const Clients&) = delete;

  /// Parks.
  ~Clients();

  /// The calling core's.
  Client& here() const {
    const runtime::Core* const core = runtime::Core::of_thread();
    if (!is_ours(core)) [[unlikely]] {
      fail(Errc::kMisuse, "a store can be used only on a fiber of the runtime that opened it");
    }
    return *seats_[core->index()].client;
  }

  /// Sums the counters of every core. Parks.
  Statistics statistics() const;

 private:
  struct Seat {
    rdma::Connection* connection = nullptr;
    Client* client = nullptr;
  };

  explicit Clients(runtime::Runtime& runtime)
      : runtime_id_{runtime.id()}, seats_(runtime.core_count()) {}

  bool is_ours(const runtime::Core* core) const {
    return core != nullptr && core->runtime().id() == runtime_id_;
  }

  std::uint64_t runtime_id_;
  std::vector<Seat> seats_;
};

}  // namespace pippin::kv
