#pragma once

#include "kv/node/client.h"
#include "testing/sim/serial.h"

namespace pippin::sim {

/// Makes calls on stores and records them for the checkers. Every write has a unique value. All
/// cores that use one `Caller` must run in one thread. A call throws if the store fails in a way
/// that `Reply` does not cover, or returns bytes that nobody wrote.
class Caller {
 public:
  enum class Reply {
    kAnswered,
    kRefused,  ///< Refused for lack of memory, with no effect.
    kDisconnected,
  };

  /// The calling fiber. `store` is a prefix that sets its keys apart from those of other stores.
  struct Who {
    kv::Backend& client;
    std::uint64_t number = 0;
    std::string store{};
  };

  struct Extras {
    std::size_t padding = 0;
    kv::Ttl ttl{};
  };

  /// What a transaction does with one of its keys.
  struct Use {
    std::string key;
    bool is_declared = false;
    bool reads = false;
    bool writes = false;
    bool erases = false;
    Extras extras{};
  };

  /// For `kCompareAndSet`, it first reads the version.
  Reply call(const Who& who, kv::Operation operation, const std::string& key, const Extras& extras);
  Reply call(const Who& who, kv::Operation operation, const std::string& key) {
    return call(who, operation, key, Extras{});
  }

  /// Runs one transaction. With `throws`, the transaction's body throws after making its writes.
  Reply transact(const Who& who, std::span<const Use> uses, bool throws);

  /// Gets the keys of `uses` in one pipeline, or puts those that it `writes`.
  Reply run_pipeline(const Who& who, std::span<const Use> uses);

  Reply get_batch(const Who& who, std::span<const std::string_view> keys);

  /// Scans `range`, or walks all keys if the index is unordered. Records a read of each of `keys`
  /// that lies in the range covered.
  Reply scan(const Who& who, std::span<const std::string> keys, const kv::Range& range);

  /// Dumps the store at `url`. Records one atomic read of the first `together` of `keys`, and a
  /// separate read of each remaining key.
  Reply dump(const std::string& url, const kv::Options& options, const std::string& store,
             std::span<const std::string> keys, std::size_t together);

  /// Reads `keys` from a store that crashed at `crash`; nobody may be writing to it. The keys must
  /// hold what they held at some moment from `earliest` on, the first `together` of them at the
  /// same moment. Without `earliest`, they must be absent. The history continues from the values
  /// found.
  void note_recovery(const Who& who, std::span<const std::string> keys, std::size_t together,
                     std::optional<Time> earliest, Time crash);

  /// The single-key calls. This history is complete only if the trial uses no transactions,
  /// versions, expiry or eviction.
  check::History& history() { return history_; }

  const std::string& last_error() const { return last_error_; }
  const std::vector<AtomicCall>& atomic_calls() const { return atomic_calls_; }

 private:
  /// Runs `perform`, which fills in the `AtomicCall`, and records the call unless it failed without
  /// effect.
  Reply record(FunctionRef<void(AtomicCall&)> perform);
  Reply compare_and_set(const Who& who, const std::string& key, const Extras& extras);
  void add_to_history(const Who& who, kv::Operation operation, const AtomicCall& atomic_call,
                      const Access& access);
  /// Records `reads` with the timing of `whole`. The first `together` form one `AtomicCall`, and
  /// each of the others forms its own.
  void add_reads(const AtomicCall& whole, std::vector<Access> reads, std::size_t together);

  check::Moment next_event();
  std::string next_name() { return std::to_string(++writes_); }

  check::History history_;
  std::vector<AtomicCall> atomic_calls_;
  std::string last_error_;
  std::uint64_t writes_ = 0;
  // The time of each event. Calls are ordered by event number, because they can tie on the clock.
  std::vector<Time> events_{Time{}};
  std::map<std::pair<std::string, std::uint64_t>, check::Value> value_of_version_;
  // Whether any call set an expiry, which changes a key's version but not its value.
  bool has_retimed_ = false;
};

}  // namespace pippin::sim
