#pragma once

#include <array>
#include <memory>

#include "base/pool.h"
#include "kv/errands.h"
#include "kv/page.h"
#include "kv/sync/combiner.h"
#include "kv/sync/policy.h"
#include "kv/upkeep/collector.h"
#include "kv/upkeep/evictor.h"
#include "kv/upkeep/sweeper.h"

namespace pippin::kv {

/// One core's share of an open store. It stands on a connection that outlives it. The operations
/// are those of `Store`.
class Client final : public runtime::Service, private Heap::Relief {
 public:
  using PageLoan = Pool<Page>::Loan;

  /// Parks.
  Client(rdma::Connection& connection, const Options& options, const PolicyChoice& policy);

  bool get(std::string_view key, std::string& value);
  std::optional<Item> get_item(std::string_view key);

  // Each returns the operation's answer.
  bool write(Operation operation, std::string_view key, std::string_view value, Ttl ttl = {},
             std::uint64_t version = kAbsent);
  bool modify(std::string_view key, Store::Edit edit);

  void transact(const Keys& keys, FunctionRef<void(Transaction&)> fn);
  std::size_t scan(const Range& range, Store::Visit visit);
  PageLoan read_page(const Position& position, std::size_t wanted);
  std::uint64_t count_keys();
  void compact();

  // For the parts of the store, for tools and for servers.

  /// The calling core's.
  static Client& of(const Store& store);

  /// A `get` that shows all, whatever deadline the caller has. `take` must not park.
  void look(std::string_view key, FunctionRef<void(const Holding&)> take);

  /// For operations that were made some other way.
  void count(Operation operation, std::uint64_t calls) {
    operations_[static_cast<std::size_t>(operation)] += calls;
  }

  Key key_of(std::string_view text) const { return {text, listing_.hash_seed}; }

  /// Throws if it is out of range. Never parks.
  Expiry expiry_of(Ttl ttl);

  /// Call before each operation on a key. May park.
  void note_use(const Key& key, std::size_t bytes_written) {
    if (evictor_) [[unlikely]]
      evictor_->touch(key, bytes_written);
  }

  /// Call once a record may have been committed, since a sweep that ran meanwhile has missed it.
  void note_expiry(Expiry expiry) {
    if (expiry != 0) [[unlikely]]
      sweeper_.rouse();
  }

  /// Sees to it that the core has so many bytes free in one piece. Parks. Throws as
  /// `Heap::allocate`.
  void make_room(std::size_t bytes);

  /// Makes a write whose arguments have been checked, whatever deadline the caller has.
  bool perform(Write& write);

  rdma::Connection& connection() const { return connection_; }
  Heap& heap() { return heap_; }
  const Listing& listing() const { return listing_; }
  const Index& index() const { return *index_; }
  const Workplace& workplace() const { return workplace_; }
  Policy& policy() const { return *policy_; }
  Errands& errands() { return errands_; }
  std::chrono::milliseconds queue_timeout() const { return queue_timeout_; }
  Statistics statistics() const;

  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  class Stopwatch;

  bool evict(std::uint64_t bytes) override { return evictor_ && evictor_->evict(bytes); }
  bool collect(SizeClass wanted, bool is_urgent) override {
    return Collector{connection_, heap_, counters_}.collect(wanted, is_urgent);
  }

  bool begin(std::string_view key);
  template <class Take>
  bool read(std::string_view key, Take take);
  bool perform_here(Write& write);
  void lead(Write& write, Write** waiting);
  PageLoan take_page();
  template <class Work>
  void work_on(PageLoan& page, Work work);

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  Root root_;
  Listing listing_;
  Statistics counters_;
  std::array<std::uint64_t, kOperations> operations_{};
  Heap heap_;
  IndexSite site_;
  std::unique_ptr<Index> index_;
  Finder finder_;
  std::unique_ptr<Evictor> evictor_;
  Workplace workplace_;
  WriteBatch::Workshop workshop_;
  std::unique_ptr<Policy> policy_;
  Combiner combiner_;
  std::chrono::milliseconds queue_timeout_;
  Sweeper sweeper_;
  Pool<Page> pages_;
  Errands errands_{*this, scheduler_};
  std::array<Histogram, kOperations> latencies_;
};

}  // namespace pippin::kv
