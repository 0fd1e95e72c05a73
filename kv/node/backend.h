#pragma once

#include <bitset>
#include <memory>

#include "base/pool.h"
#include "kv/access/page.h"
#include "kv/access/write_batch.h"
#include "kv/node/detached_operations.h"
#include "runtime/core.h"

namespace pippin::kv {

class Client;
class Locker;

/// Every member of `Statistics`.
inline constexpr std::array kCounters{&Statistics::verbs,
                                      &Statistics::doorbells,
                                      &Statistics::messages,
                                      &Statistics::cas_failures,
                                      &Statistics::combined_locally,
                                      &Statistics::combined_globally,
                                      &Statistics::absorbed,
                                      &Statistics::queued,
                                      &Statistics::queue_timeouts,
                                      &Statistics::heap_bytes,
                                      &Statistics::address_hits,
                                      &Statistics::growths,
                                      &Statistics::growths_helped,
                                      &Statistics::shrinks,
                                      &Statistics::expired,
                                      &Statistics::evicted,
                                      &Statistics::collections,
                                      &Statistics::bytes_moved,
                                      &Statistics::transactions,
                                      &Statistics::transaction_retries,
                                      &Statistics::intents_resolved};
static_assert(sizeof(Statistics) == kCounters.size() * sizeof(std::uint64_t));

inline Statistics& operator+=(Statistics& sum, const Statistics& more) {
  for (const auto counter : kCounters) sum.*counter += more.*counter;
  return sum;
}

/// The back end of an open store on one core. This base class checks arguments, and handles
/// deadlines, scans and transactions. The derived classes access the keys: `Client` over one
/// connection, `NodeConnection` over a connection that it replaces after a failure, and
/// `cluster::Router` over a connection to each node of a cluster.
class Backend : public runtime::Service {
 public:
  using PageLoan = Pool<Page>::Loan;

  static constexpr std::size_t kBatchSize = Store::kBatchSize;
  using KeySet = std::bitset<kBatchSize>;

  // The operations of `Store`. Each write returns the result that `Store` gives its caller.

  bool get(std::string_view key, std::string& value) {
    if (!admit_call(key)) [[likely]]
      return read(key, value);
    const std::optional<bool> is_present = try_read(key, value);
    return is_present ? *is_present
                      : detached_operations_.run({key_of(key), Operation::kGet}, &value);
  }

  /// Takes at most `kBatchSize` keys.
  void get_batch(std::span<const std::string_view> keys,
                 std::span<std::optional<std::string>> values);

  std::optional<Item> get_item(std::string_view key);

  [[gnu::always_inline]] bool write(Operation operation, std::string_view key,
                                    std::string_view value, Ttl ttl = {},
                                    std::uint64_t version = kAbsent) {
    check_value_size(value.size());
    const bool is_timed = admit_call(key);
    Write write{key_of(key), operation, value, nullptr, ttl ? expiry_of(ttl) : 0, version};
    return is_timed ? perform_in_time(write) : perform(write);
  }

  bool modify(std::string_view key, Store::Edit edit) {
    const bool is_timed = admit_call(key);
    Write write{key_of(key), Operation::kModify, {}, &edit};
    return is_timed ? perform_in_time(write) : perform(write);
  }

  std::int64_t add(std::string_view key, std::int64_t amount);
  std::size_t scan(const Range& range, Store::Visit visit);
  PageLoan read_page(const Position& position, std::size_t wanted);
  std::uint64_t count_keys();
  void compact();

  /// Leaves the `fabric` and `sync` fields for the caller to fill in. Never parks.
  virtual Description describe() const = 0;
  virtual Statistics statistics() const = 0;

  // For other parts of the store, for tools and for servers. These calls park, and ignore the
  // caller's deadline.

  /// A `get` that passes the whole `ValueView`, with version and expiry. `take` must not park.
  virtual void look(std::string_view key, FunctionRef<void(const ValueView&)> take) = 0;

  /// Makes a write whose arguments have been checked.
  virtual bool perform(Write& write) = 0;

  /// For a back end without a `sole_client`: makes some of the first puts, in order and in shared
  /// round trips, and returns how many. One whose outcome is unknown counts, and has its `failure`
  /// set.
  virtual std::size_t put_in_order(std::span<Write> /*puts*/) { return 0; }

  /// As `ErasureStamp::read`.
  virtual std::uint64_t erasure_stamp(std::string_view key) = 0;

  /// As `kv::read_page` and `count_page`, for a page that `take_page` gave.
  virtual void fill(Page& page, std::size_t wanted) = 0;
  virtual std::size_t count(Page& page) = 0;

  virtual void collect_all() = 0;

  /// About how many bytes the records and indexes of the memory nodes take.
  virtual std::uint64_t used_memory() = 0;

  /// Creates the `Locker` for one attempt of a transaction. Other clients abort the attempt if it
  /// holds a key for longer than `timeout`.
  virtual std::unique_ptr<Locker> open_locker(std::chrono::milliseconds timeout) = 0;

  // None of these parks.

  /// The one client that can reach all the keys, or null if there is none at the moment. Hold a
  /// `ClientRef` while using it.
  virtual Client* sole_client() { return nullptr; }

  [[gnu::always_inline]] Key key_of(std::string_view text) const { return {text, hash_seed_}; }

  /// Converts a time to live to an absolute expiry. Throws `Errc::kInvalidArgument` if it exceeds
  /// 100 years.
  Expiry expiry_of(Ttl ttl) const;

  PageLoan take_page() { return pages_.take(); }
  const StoreClock& clock() const { return *clock_; }
  runtime::Core& core() const { return core_; }
  sched::Scheduler& scheduler() const { return scheduler_; }
  DetachedOperations& detached_operations() { return detached_operations_; }
  Statistics& counters() { return counters_; }
  std::chrono::milliseconds queue_timeout() const { return queue_timeout_; }

  /// Starts an operation. This is the only point at which an operation can be canceled. Returns
  /// whether the caller has a deadline, and so needs a detached operation.
  [[gnu::always_inline]] bool admit_call(std::string_view key) {
    scheduler_.check_may_park();
    check_key_size(key.size());
    return scheduler_.current().inherited.timed;
  }

  /// Does work that parks and cannot be unwound. If the caller has a deadline, the work runs as a
  /// detached operation.
  void run_to_completion(const std::function<void()>& work);

 protected:
  Backend(runtime::Core& core, const Options& options)
      : core_{core}, scheduler_{core.scheduler()}, queue_timeout_{options.queue_timeout} {}

  /// A `get` that ignores the caller's deadline.
  virtual bool read(std::string_view key, std::string& value);

  // For a caller with a deadline: each makes the operation on the caller's own fiber, if it can do
  // so without any wait that might stall. Otherwise it has no effect, and returns nothing or false.
  virtual std::optional<bool> try_read(std::string_view /*key*/, std::string& /*value*/) {
    return {};
  }
  virtual bool try_perform(Write& /*write*/) { return false; }

  /// Gets those of the keys that it can in shared round trips, and removes them from `unanswered`,
  /// which starts full.
  virtual void read_most(std::span<const std::string_view> /*keys*/,
                         std::span<std::optional<std::string>> /*values*/, KeySet& /*unanswered*/) {
  }

  void report(runtime::Metrics& metrics) const override;

  runtime::Core& core_;
  sched::Scheduler& scheduler_;
  const StoreClock* clock_ = nullptr;  // The derived class sets this and `hash_seed_`.
  std::uint64_t hash_seed_ = 0;
  Statistics counters_;

 private:
  bool perform_in_time(Write& write) {
    return try_perform(write) ? write.result : detached_operations_.run(write, nullptr);
  }

  template <class Work>
  void work_on(PageLoan& page, Work work);

  std::chrono::milliseconds queue_timeout_;
  Pool<Page> pages_;
  DetachedOperations detached_operations_{*this, scheduler_};
};

}  // namespace pippin::kv
