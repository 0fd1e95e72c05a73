#pragma once

#include <array>
#include <memory>

#include "kv/errands.h"
#include "kv/sync/combiner.h"
#include "kv/sync/policy.h"

namespace pippin::kv {

/// One core's share of an open store. It stands on a connection that outlives it.
class Client final : public runtime::Service {
 public:
  /// Parks.
  Client(rdma::Connection& connection, const Options& options, const IndexKind& index,
         const PolicyChoice& policy);

  bool get(std::string_view key, std::string& value);

  // Each returns the operation's answer.
  bool write(Operation operation, std::string_view key, std::string_view value);
  bool modify(std::string_view key, Store::Edit edit);

  rdma::Connection& connection() const { return connection_; }
  const Index& index() const { return *index_; }
  Statistics statistics() const;

  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  class Stopwatch;

  bool begin(std::string_view key);
  bool perform(Write& write);
  void lead(Write& write, Write** waiting);

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  Root root_;
  Statistics counters_;
  std::array<std::uint64_t, kOperations> operations_{};
  Heap heap_;
  std::unique_ptr<Index> index_;
  Workplace workplace_;
  WriteBatch::Workshop workshop_;
  std::unique_ptr<Policy> policy_;
  Combiner combiner_;
  Errands errands_{*this, scheduler_};
  std::array<Histogram, kOperations> latencies_;
};

}  // namespace pippin::kv
