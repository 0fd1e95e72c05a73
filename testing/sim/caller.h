#pragma once

#include "kv/node/client.h"
#include "testing/sim/serial.h"

namespace pippin::sim {

/// Makes calls on stores, each write with a value of its own, and keeps a record of them. All its
/// cores must be in one thread. Each call throws if the store fails in a way that is no `Reply`, or
/// gives back bytes that nobody wrote.
class Caller {
 public:
  enum class Reply {
    kAnswered,
    kRefused,  ///< For want of memory, and without effect.
    kDisconnected,
  };

  /// A fiber that calls. `store` tells its keys from those of other stores.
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

  /// If it `throws`, it does so after its writes.
  Reply transact(const Who& who, std::span<const Use> uses, bool throws);

  /// Scans `range`, or without order walks all keys. That counts as a read of each of `keys` that
  /// is in the stretch covered.
  Reply scan(const Who& who, std::span<const std::string> keys, const kv::Range& range);

  /// Dumps the store of `who`, which is at `url`. That counts as a read of the first `together` of
  /// `keys` at one moment, and of each other at some.
  Reply dump(const std::string& url, const kv::Options& options, const std::string& store,
             std::span<const std::string> keys, std::size_t together);

  /// For a store that has crashed at `crash`, and that nobody writes: reads `keys`, which must be
  /// as they were at one moment from `earliest` on; or without that, absent. The history goes on
  /// from there.
  void note_recovery(const Who& who, std::span<const std::string> keys, std::size_t together,
                     std::optional<Time> earliest, Time crash);

  /// The calls of single keys. It is whole only without transactions, versions, expiry or eviction.
  check::History& history() { return history_; }

  const std::string& last_error() const { return last_error_; }
  const std::vector<AtomicCall>& atomic_calls() const { return atomic_calls_; }

 private:
  /// Keeps what `perform` has made of the deed, unless it fails without effect.
  Reply record(FunctionRef<void(AtomicCall&)> perform);
  Reply compare_and_set(const Who& who, const std::string& key, const Extras& extras);
  void add_to_history(const Who& who, kv::Operation operation, const AtomicCall& atomic_call,
                      const Access& access);
  /// Adds reads like `whole`, the first `together` in one deed.
  void add_reads(const AtomicCall& whole, std::vector<Access> reads, std::size_t together);

  check::Moment next_event();
  std::string next_name() { return std::to_string(++writes_); }

  check::History history_;
  std::vector<AtomicCall> atomic_calls_;
  std::string last_error_;
  std::uint64_t writes_ = 0;
  std::vector<Time> events_{Time{}};  // Their numbers are finer than the clock, on which calls tie.
  std::map<std::pair<std::string, std::uint64_t>, check::Value> value_of_version_;
  bool has_retimed_ = false;  // Which changes a version, and no value.
};

}  // namespace pippin::sim
