#pragma once

#include <array>
#include <memory>

#include <boost/smart_ptr/intrusive_ptr.hpp>

#include "kv/access/batch_lookup.h"
#include "kv/format/erasure_stamp.h"
#include "kv/gc/collector.h"
#include "kv/gc/evictor.h"
#include "kv/gc/sweeper.h"
#include "kv/node/backend.h"
#include "kv/sync/combiner.h"
#include "kv/sync/policy.h"
#include "kv/txn/commit_stamps.h"
#include "kv/txn/turns.h"

namespace pippin::kv {

class Client;
class Pipeliner;

/// While a reference exists, a `NodeConnection` does not destroy the client, even if the client's
/// connection has failed.
using ClientRef = boost::intrusive_ptr<Client>;

/// The back end for a store on one memory node, for one core. Its connection must outlive it.
class Client final : public Backend, private MemoryPressureHandler {
 public:
  /// What an owner of several clients, such as a cluster's router, passes to each of them.
  struct ClusterBinding {
    const StoreClock* clock = nullptr;
    /// A cluster's ID, or 0. If it is set, the client opens the node's replica of that cluster's
    /// store.
    std::uint64_t cluster = 0;
    Replicas* replicas = nullptr;
  };

  /// Construct a client inside `open_with_areas`. Parks.
  Client(rdma::Connection& connection, const Options& options, const ClusterBinding& binding)
      : Client{connection, options, binding, PolicyChoice::parse(options.sync)} {}
  ~Client() override;

  Description describe() const override;
  Statistics statistics() const override;
  bool read(std::string_view key, std::string& value) override;
  void look(std::string_view key, FunctionRef<void(const ValueView&)> take) override;
  bool perform(Write& write) override;
  std::optional<bool> try_read(std::string_view key, std::string& value) override;
  bool try_perform(Write& write) override;
  void read_most(std::span<const std::string_view> keys,
                 std::span<std::optional<std::string>> values, KeySet& unanswered) override;
  void fill(Page& page, std::size_t wanted) override { kv::read_page(context_, page, wanted); }
  std::size_t count(Page& page) override { return count_page(context_, page); }
  void collect_all() override { Collector{connection_, heap_, counters_}.compact(); }
  std::uint64_t used_memory() override { return heap_.ask_for_used_bytes(); }
  std::uint64_t erasure_stamp(std::string_view key) override {
    return ErasureStamp::read(connection_, root_, key_of(key));
  }
  std::unique_ptr<Locker> open_locker(std::chrono::milliseconds timeout) override;
  Client* sole_client() override { return this; }

  /// Whether a look-up and a commit would wait neither for the network nor for another client.
  bool cannot_stall() const {
    return connection_.is_mapped() && heap_.reclaimer().admits_pins() && !index().can_shrink();
  }

  /// As `perform`, but leaves the outcome in `write`, and does not rethrow `write.failure`.
  void answer(Write& write);

  /// Counts operations that bypassed this client's own calls, such as those of a `Pipeliner`.
  void count_calls(Operation operation, std::uint64_t calls) {
    operations_[static_cast<std::size_t>(operation)] += calls;
  }

  /// The same for one operation that has just ended, whose latency may be sampled.
  void count_call(Operation operation, Time started);

  /// As `Policy::starts_optimistically`.
  bool is_uncontended(const Key& key) { return policy_->starts_optimistically(key); }

  /// Call before each operation on a key. May park.
  void note_use(const Key& key, std::size_t bytes_written) {
    if (evictor_) [[unlikely]]
      evictor_->touch(key, bytes_written);
  }

  void note_expiry(Expiry expiry) { sweeper_.note_expiry(expiry); }

  /// Starts the sweeper if needed, so that keys written by clients that are gone are still removed
  /// when they expire. Call it periodically on one core. Parks.
  void look_for_expiries() { sweeper_.look_for_work(); }

  rdma::Connection& connection() const { return connection_; }
  Heap& heap() { return heap_; }
  const CatalogEntry& catalog_entry() const { return context_.store; }
  const Index& index() const { return *context_.index; }
  Context& context() { return context_; }
  Policy& policy() { return *policy_; }
  CommitStamps& commit_stamps() { return commit_stamps_; }
  Pool<Pipeliner>& pipeliners() { return *pipeliners_; }
  bool is_in_use() const { return uses_ != 0; }

  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  class Stopwatch;
  static constexpr std::uint64_t kSampleEvery = 64;

  friend void intrusive_ptr_add_ref(Client* client) { ++client->uses_; }
  friend void intrusive_ptr_release(Client* client) { --client->uses_; }

  Client(rdma::Connection& connection, const Options& options, const ClusterBinding& binding,
         const PolicyChoice& policy);

  bool evicts() const override { return catalog_entry().evicts; }
  bool remove_expired(std::uint64_t& next_expiry) override {
    return remove_all_expired(connection_, heap_, counters_, &context_, next_expiry);
  }
  bool evict(std::uint64_t bytes) override { return evictor_ && evictor_->evict(bytes); }
  bool collect(SizeClass wanted, bool is_urgent, Reserve reserve) override {
    return Collector{connection_, heap_, counters_}.collect(wanted, is_urgent, reserve);
  }

  template <class Take>
  bool find(std::string_view key, Take take);
  void answer_inline(Write& write);
  void record_latency(std::size_t kind, Time started);
  bool overwrite_in_place(Write& write);
  [[gnu::noinline]] bool attempt_once(Write& write);
  [[gnu::noinline]] void combine(Write& write);
  void lead(Write& write, Write** waiting);

  rdma::Connection& connection_;
  Root root_;
  std::array<std::uint64_t, kOperations> operations_{};
  Heap heap_;
  Context context_;
  std::unique_ptr<Evictor> evictor_;
  std::unique_ptr<Policy> policy_;
  Combiner combiner_;
  Sweeper sweeper_{context_};
  TurnGate turn_gate_{scheduler_, queue_timeout()};
  CommitStamps commit_stamps_{connection_, root_};
  std::unique_ptr<Pool<Pipeliner>> pipeliners_;
  Pool<BatchLookup> batches_;
  std::size_t uses_ = 0;
  // A histogram is allocated when its kind of operation is first used.
  std::array<std::unique_ptr<Histogram>, kOperations> latencies_;
};

}  // namespace pippin::kv
