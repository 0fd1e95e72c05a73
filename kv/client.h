#pragma once

#include <array>
#include <memory>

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

  /// Returns the operation's answer. `edit` is for `Operation::kModify`, `value` for the others.
  bool write(Operation operation, std::string_view key, std::string_view value,
             const Store::Edit* edit = nullptr);

  rdma::Connection& connection() const { return connection_; }
  const Index& index() const { return *index_; }
  Statistics statistics() const;

  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  class Stopwatch;

  void begin(std::string_view key);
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
  bool combines_;
  Combiner combiner_;
  std::array<Histogram, kOperations> latencies_;
};

}  // namespace pippin::kv
