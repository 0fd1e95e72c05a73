#pragma once

#include <array>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <pippin/function_ref.h>
#include <pippin/kv/keys.h>
#include <pippin/kv/pipeline.h>
#include <pippin/kv/transaction.h>
#include <pippin/rdma/options.h>

namespace pippin::kv {

/// The most stores in a cluster, or on one memory node. A node of less than 32 MiB holds fewer.
inline constexpr std::size_t kMaxStores = 256;

/// The version of a key that is absent.
inline constexpr std::uint64_t kAbsent = 0;

/// A 64th of the memory that this process may use, shared among its CPUs; from 8 MiB to 1 GiB.
std::size_t default_cache_bytes();

struct Options {
  /// The size of the embedded memory node of `shm://`, which is committed as it is touched, unless
  /// `fabric.prefault`. With 0, 4 GiB or half of what the machine allows, whichever is less.
  std::uint64_t memory = 0;

  /// The name of the store. A memory node's stores have separate keys, and share its memory.
  std::string name = "default";

  /// Whether to create the store if the node has none of that name.
  bool create = true;

  /// The kind of index: `hash`; `tree`, which keeps the keys in order; or `array`, whose keys are
  /// "0", "1" and so on, below `keys`. If empty, an existing store keeps its index, and a new store
  /// gets `hash`.
  std::string index{};

  /// The size of a new `array`. With 0, ten million, or what fills a quarter of the node.
  std::uint64_t keys = 0;

  /// Whether a new store frees memory in a full node by evicting keys that were not used lately.
  bool evict = false;

  /// How writers to one key take turns: `auto`, `cider`, `mcs`, `spin` or `optimistic`, with
  /// options such as `+combine`. Clients with different policies may share a store.
  std::string sync = "auto";

  /// How long a writer waits in a key's queue before it writes without waiting for its turn.
  std::chrono::milliseconds queue_timeout{100};

  /// How long a writer waits for a stalled client that holds up memory reclamation, before the
  /// write fails. After a fifth of this time, the writer asks the node to cut that client off.
  std::chrono::milliseconds reclaim_timeout = std::chrono::seconds{10};

  /// The most memory that each core uses to cache the locations of keys and index nodes, up to 1
  /// GiB. It is committed as it is used.
  std::size_t cache_bytes = default_cache_bytes();

  rdma::Options fabric{};
};

/// What an open store is made of.
struct Description {
  std::string fabric;  ///< The scheme of its URL, such as `shm`.
  std::string index;
  std::string sync;
  bool simulated = false;
  bool integer_keys = false;  ///< Whether the index takes only decimal numbers as keys.
  bool ordered = false;       ///< Whether it can `scan`.
  bool evicts = false;
  std::uint64_t keys = 0;    ///< How many keys the index holds at most; 0 if it grows.
  std::uint64_t memory = 0;  ///< The size of the memory node, or of one copy of a cluster.
};

/// What this process has done with a store since opening it. The counters are for reports: how
/// often the store does each of these things is not guaranteed.
struct Statistics {
  std::uint64_t verbs = 0;
  std::uint64_t doorbells = 0;
  std::uint64_t messages = 0;           ///< Sent from core to core by the writers' queues.
  std::uint64_t cas_failures = 0;       ///< Commits and lock attempts that lost a race.
  std::uint64_t combined_locally = 0;   ///< Writes that another fiber of their core made for them.
  std::uint64_t combined_globally = 0;  ///< Writes dropped for a later one in their queue.
  std::uint64_t absorbed = 0;           ///< Writes dropped for the write that they lost a race to.
  std::uint64_t queued = 0;             ///< Times that a writer joined a queue, or took a lock.
  std::uint64_t queue_timeouts = 0;
  std::uint64_t heap_bytes = 0;    ///< Bytes of heap that the memory node has granted.
  std::uint64_t address_hits = 0;  ///< Look-ups that took one round trip.
  std::uint64_t growths = 0;       ///< Times that a table or node of the index grew.
  /// Tables that another client had frozen and not yet replaced.
  std::uint64_t growths_helped = 0;
  std::uint64_t shrinks = 0;  ///< Nodes of the index that were removed or made smaller.
  std::uint64_t expired = 0;
  std::uint64_t evicted = 0;
  std::uint64_t collections = 0;
  std::uint64_t bytes_moved = 0;   ///< By garbage collections.
  std::uint64_t transactions = 0;  ///< Transactions that ended without an exception.
  std::uint64_t transaction_retries = 0;
  /// Intents or lock records that a transaction had not yet removed itself, and that were resolved
  /// for it.
  std::uint64_t intents_resolved = 0;
};

/// A key's value, and what the store knows about it.
struct Item {
  std::string value;
  std::uint64_t version = kAbsent;  ///< Unique to this write, among the writes of all keys.
  Ttl ttl{};                        ///< The remaining time to live.
};

/// The keys that meet all of these conditions.
struct Range {
  std::string_view prefix{};
  std::string_view from{};               ///< The lower bound, inclusive.
  std::optional<std::string_view> to{};  ///< The upper bound, exclusive.
  std::size_t limit = SIZE_MAX;          ///< At most this many keys, the smallest first.
};

class Cursor;
class Backend;

/// A key-value store on a memory node or a cluster. Keys and values are any bytes, and every
/// operation is linearizable. A `Store` is a handle that every core of its runtime may use or copy.
/// Destroying the last copy closes the store, and parks. Every call but `description` and
/// `memory_for` parks too.
///
/// A call that fails throws `Error`. After `Errc::kOutcomeUnknown`, a write may or may not have
/// taken effect. Inside `with_timeout`, a write that has begun throws `kOutcomeUnknown` at the
/// deadline, and may still take effect later. A write that takes a `Ttl` replaces the key's old
/// time to live.
class Store {
 public:
  /// The callback of `modify`. It is given the present value, if any. It either fills `next`, which
  /// starts empty, and returns true, or returns false to leave the key as it is.
  using Edit = FunctionRef<bool(std::optional<std::string_view> old, std::string& next)>;

  /// The callback of `scan`. The key and the value are valid until it returns. It may park, and use
  /// the store.
  using Visit = FunctionRef<bool(std::string_view key, std::string_view value)>;

  using Pairs = std::vector<std::pair<std::string_view, std::string_view>>;

  /// Opens a store at `shm://` (a new, embedded memory node), `shm://NAME`, `tcp://HOST:PORT`,
  /// `verbs://HOST:PORT`, `etcd://HOST:PORT/NAME` or, in a simulation, `sim://`. Throws
  /// `Errc::kInvalidArgument` for a bad URL or option, `kUnavailable` or `kDenied` if the node
  /// cannot be joined, and `kNotFound` for a store that it may not create.
  static Store open(std::string_view url, const Options& options = {});

  // Moving copies, so that no handle is ever empty.
  Store(const Store&) = default;
  Store& operator=(const Store&) = default;
  ~Store() = default;

  /// A size of memory node that holds `keys` records of these sizes while `cores` cores write.
  static std::uint64_t memory_for(std::uint64_t keys, std::size_t key_size, std::size_t value_size,
                                  unsigned cores);

  std::optional<std::string> get(std::string_view key) const;

  /// The same without allocating, once `value` has grown. Returns whether the key is present.
  /// `value` is written only after the last park, so the fibers of a core may share one string.
  bool get(std::string_view key, std::string& value) const;

  std::optional<Item> get_item(std::string_view key) const;

  /// Sets the value and the time to live, whether or not the key is present.
  void put(std::string_view key, std::string_view value, Ttl ttl = {}) const;

  /// Sets the value only if the key is present, and returns whether it was.
  bool update(std::string_view key, std::string_view value, Ttl ttl = {}) const;

  /// Sets the value only if the key is absent, and returns whether it was. Of several concurrent
  /// inserts, one succeeds.
  bool insert(std::string_view key, std::string_view value, Ttl ttl = {}) const;

  /// Sets the value only if the key has this version, which may be `kAbsent`. Returns whether it
  /// had.
  bool compare_and_set(std::string_view key, std::uint64_t version, std::string_view value,
                       Ttl ttl = {}) const;

  /// Adds to a value that is a decimal number, or to 0 if the key is absent, and returns the sum.
  /// Keeps the expiry. Throws `Errc::kInvalidArgument` for any other value, or a sum past 64 bits.
  std::int64_t add(std::string_view key, std::int64_t amount) const;

  /// Changes only the time to live, and returns whether the key is present.
  bool expire(std::string_view key, Ttl ttl) const;

  /// Removes the key, and returns whether it was present.
  bool erase(std::string_view key) const;

  /// Atomically replaces the value by `fn(old)`, and keeps its expiry. The function may run more
  /// than once, and on another fiber of this core. It must not park. If it throws, only this call
  /// fails.
  template <std::invocable<std::optional<std::string_view>> Fn>
  void modify(std::string_view key, Fn&& fn) const {
    modify(key, [&fn](std::optional<std::string_view> old, std::string& next) {
      next = fn(old);
      return true;
    });
  }

  /// The same without allocating. Returns what `edit` returned in the attempt that took effect.
  bool modify(std::string_view key, Edit edit) const;

  /// Each batches its operations into shared round trips, but is not atomic. A `Pipeline` also
  /// keeps them in order. Of two pairs with the same key, the later wins. If `multi_put` throws,
  /// some of the pairs may have been written.
  std::vector<std::optional<std::string>> multi_get(const Keys& keys) const;
  void multi_put(const Pairs& pairs, Ttl ttl = {}) const;

  template <std::ranges::range Container>
  void multi_put(const Container& pairs, Ttl ttl = {}) const {
    multi_put(Pairs(std::ranges::begin(pairs), std::ranges::end(pairs)), ttl);
  }

  /// `multi_get` into the caller's vector, whose strings it reuses. With a container of keys, it
  /// allocates nothing once those strings have grown.
  template <std::ranges::sized_range Container>
  void multi_get(const Container& keys, std::vector<std::optional<std::string>>& values) const {
    values.resize(std::ranges::size(keys));
    static_assert(std::constructible_from<Keys, const Container&>,
                  "the keys must be strings or views, and no temporaries");
    if constexpr (std::convertible_to<const Container&, std::span<const std::string_view>>) {
      get_all(keys, values);
    } else {
      std::array<std::string_view, kBatchSize> batch;
      std::size_t done = 0;
      for (const auto& key : keys) {
        const std::size_t count = done++ % kBatchSize + 1;
        batch[count - 1] = key;
        if (count == kBatchSize || done == values.size())
          get_all({batch.data(), count}, std::span{values}.subspan(done - count, count));
      }
    }
  }
  void multi_get(const Keys& keys, std::vector<std::optional<std::string>>& values) const {
    multi_get(keys.views(), values);
  }

  /// Carries out the pipeline's operations in order, and leaves their results in it. If one fails,
  /// this throws its error and starts no more.
  void run(Pipeline& pipeline) const;

  /// Calls `fn(Transaction&)` until its reads and writes take effect atomically, and returns the
  /// result of that attempt. `fn` may park. An attempt may see inconsistent values, but is then
  /// discarded and retried, even if it throws. If an attempt that saw consistent values throws,
  /// nothing is written, and the exception propagates. After too many discarded attempts,
  /// `transact` throws `Errc::kTimedOut`.
  ///
  /// `keys` are the keys that `fn` is expected to write. They are read up front, and if they are
  /// contended, the transaction waits for its turn before `fn` runs.
  template <std::invocable<Transaction&> Fn>
  auto transact(const Keys& keys, Fn&& fn) const {
    using Result = std::remove_cvref_t<std::invoke_result_t<Fn&, Transaction&>>;
    if constexpr (std::is_void_v<Result>) {
      run_transaction(keys, fn);
    } else {
      std::optional<Result> result;
      run_transaction(keys, [&](Transaction& transaction) { result.emplace(fn(transaction)); });
      return Result(std::move(result).value());
    }
  }

  template <std::invocable<Transaction&> Fn>
  auto transact(Fn&& fn) const {
    return transact({}, fn);
  }

  /// Visits the keys of `range` in bytewise order, until `visit` returns false. Returns how many
  /// keys were visited. Needs the `tree` index. A scan is not a snapshot: each key is read, or
  /// found absent, at some moment of the call.
  std::size_t scan(const Range& range, Visit visit) const;

  /// Goes through all keys, with any index.
  Cursor cursor() const;

  /// Counts the keys by a walk of the index. Expired keys count until they are swept.
  std::uint64_t size() const;

  /// Runs a garbage collection: frees the memory that any client has left unused, and compacts what
  /// is in use. This happens automatically when memory runs short.
  void compact() const;

  const Description& description() const noexcept;

  /// Sums the counters of every core.
  Statistics statistics() const;

 private:
  friend Cursor;
  friend Backend;
  friend Backend& backend_of(const Store& store);
  struct State;

  static constexpr std::size_t kBatchSize = 128;

  void get_all(std::span<const std::string_view> keys,
               std::span<std::optional<std::string>> values) const;
  void run_transaction(const Keys& keys, FunctionRef<void(Transaction&)> fn) const;

  explicit Store(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

/// Iterates over a store. A key that is present from the first call of `next` to the last is
/// visited exactly once, and other keys may be visited. A cursor holds up nothing, however long it
/// lives, and may move between cores.
class Cursor {
 public:
  Cursor(Cursor&&) noexcept;
  Cursor& operator=(Cursor&&) noexcept;
  ~Cursor();

  /// Moves to the next key, or returns false if there is none. Parks.
  bool next();

  /// Each lasts until the next call of `next`.
  std::string_view key() const;
  std::string_view value() const;

  /// What is left of the key's time to live.
  Ttl ttl() const;

 private:
  friend Store;
  struct State;

  explicit Cursor(std::unique_ptr<State> state);
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace pippin::kv
