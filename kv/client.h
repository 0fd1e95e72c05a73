#pragma once

#include <array>
#include <memory>

#include "kv/share.h"
#include "kv/sync/combiner.h"
#include "kv/sync/policy.h"
#include "kv/upkeep/collector.h"
#include "kv/upkeep/evictor.h"
#include "kv/upkeep/sweeper.h"

namespace pippin::kv {

class Lookahead;

/// One core's share of a store on one memory node. It stands on a connection that outlives it.
class Client final : public Share, private Heap::Relief {
 public:
  /// While one exists, a `Tether` keeps the client, even if its connection has failed.
  class Use {
   public:
    explicit Use(Client* client = nullptr) : client_{client} {
      if (client != nullptr) ++client->uses_;
    }
    Client& operator*() const { return *client_; }
    Client* operator->() const { return client_.get(); }
    explicit operator bool() const { return client_ != nullptr; }

   private:
    struct End {
      void operator()(Client* client) const { --client->uses_; }
    };
    std::unique_ptr<Client, End> client_;
  };

  /// What a client that is one of several has from its owner.
  struct Home {
    const StoreClock* clock = nullptr;
    std::uint64_t cluster = 0;  ///< With one, it opens the node's replica of that one's store.
    Replicas* replicas = nullptr;
  };

  /// Make it inside `open_with_areas`. Parks.
  Client(rdma::Connection& connection, const Options& options, const Home& home)
      : Client{connection, options, home, PolicyChoice::parse(options.sync)} {}
  ~Client() override;

  Description describe() const override;
  Statistics statistics() const override;
  bool read(std::string_view key, std::string& value) override;
  void look(std::string_view key, FunctionRef<void(const Holding&)> take) override;
  bool perform(Write& write) override;
  void fill(Page& page, std::size_t wanted) override { page_reader_.read(page, wanted); }
  std::size_t count(Page& page) override { return page_reader_.count(page); }
  void collect_all() override { Collector{connection_, heap_, counters_}.compact(); }
  std::uint64_t used_memory() override { return heap_.ask_for_used_bytes(); }
  std::uint64_t erasure_stamp(std::string_view key) override {
    return ErasureStamp::read(connection_, root_, key_of(key));
  }
  std::unique_ptr<Locker> open_locker(std::chrono::milliseconds patience) override;
  Client* sole_client() override { return this; }

  /// As `perform`, but it leaves in `write` the failure that is its answer.
  void answer(Write& write);

  /// For operations that were made some other way.
  void count_calls(Operation operation, std::uint64_t calls) {
    operations_[static_cast<std::size_t>(operation)] += calls;
  }

  /// Call before each operation on a key. May park.
  void note_use(const Key& key, std::size_t bytes_written) {
    if (evictor_) [[unlikely]]
      evictor_->touch(key, bytes_written);
  }

  /// Call before a record is committed; and after, since a sweep that ran meanwhile has missed it.
  void note_expiry(Expiry expiry) {
    if (expiry != 0 && !listing_.is_replica) [[unlikely]]
      sweeper_.rouse();
  }

  /// Call now and then on one core, for the keys of clients that are gone. Parks.
  void look_for_expiries() { sweeper_.look_for_work(); }

  rdma::Connection& connection() const { return connection_; }
  Heap& heap() { return heap_; }
  const Listing& listing() const { return listing_; }
  const Index& index() const { return *index_; }
  const Workplace& workplace() const { return workplace_; }
  Policy& policy() const { return *policy_; }
  Pool<Lookahead>& lookaheads() { return *lookaheads_; }
  bool is_in_use() const { return uses_ != 0; }

  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  class Stopwatch;

  Client(rdma::Connection& connection, const Options& options, const Home& home,
         const PolicyChoice& policy);

  bool evicts() const override { return listing_.evicts; }
  bool remove_expired(std::uint64_t& next_expiry) override {
    return remove_all_expired(site_, next_expiry);
  }
  bool evict(std::uint64_t bytes) override { return evictor_ && evictor_->evict(bytes); }
  bool collect(SizeClass wanted, bool is_urgent, Reserve reserve) override {
    return Collector{connection_, heap_, counters_}.collect(wanted, is_urgent, reserve);
  }

  template <class Take>
  bool find(std::string_view key, Take take);
  void answer_here(Write& write);
  void lead(Write& write, Write** waiting);

  rdma::Connection& connection_;
  Root root_;
  Listing listing_;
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
  Sweeper sweeper_;
  PageReader page_reader_;
  std::unique_ptr<Pool<Lookahead>> lookaheads_;
  std::size_t uses_ = 0;
  std::array<std::unique_ptr<Histogram>, kOperations> latencies_;  // Of those that were used.
};

}  // namespace pippin::kv
