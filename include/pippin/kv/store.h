#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <pippin/function_ref.h>
#include <pippin/rdma/options.h>

namespace pippin::kv {

inline constexpr std::size_t kMaxKeySize = 1024;
inline constexpr std::size_t kMaxValueSize = std::size_t{1024} * 1024;

struct Options {
  /// The size of the embedded memory node of `shm://`, which is committed as it is touched. With
  /// 0, 4 GiB or half of what the machine allows, whichever is less.
  std::uint64_t memory = 0;

  /// How many keys the index holds. Whoever first opens a memory node's store decides. With 0, ten
  /// million, or as many as a quarter of the node can index.
  std::uint64_t keys = 0;

  /// The kind of index: `hash`, or `array`, whose keys are "0", "1" and so on, below `keys`.
  std::string index = "hash";

  /// How writers to one key take turns: `auto`, `cider`, `mcs`, `spin` or `optimistic`, with
  /// options such as `+combine`. Clients with different policies may share a store.
  std::string sync = "auto";

  /// How long a writer waits in a key's queue before it goes on without.
  std::chrono::milliseconds queue_timeout{100};

  /// How long a writer waits for a stalled client to let memory be reused, before it fails.
  std::chrono::milliseconds reclaim_timeout = std::chrono::seconds{10};

  rdma::Options fabric{};
};

/// What an open store is made of.
struct Description {
  std::string fabric;  ///< The scheme of its URL, such as `shm`.
  std::string index;
  std::string sync;
  bool simulated = false;
  bool native_masked_cas = false;
  bool integer_keys = false;  ///< Whether the index takes only decimal numbers as keys.
  std::uint64_t keys = 0;     ///< How many keys the index was sized for.
  std::uint64_t memory = 0;   ///< The size of the memory node.
};

/// What this process has done with a store since opening it.
struct Statistics {
  std::uint64_t verbs = 0;
  std::uint64_t doorbells = 0;
  std::uint64_t messages = 0;           ///< Sent from core to core by the queue.
  std::uint64_t cas_failures = 0;       ///< Commits, and tries at a lock, that lost a race.
  std::uint64_t combined_locally = 0;   ///< Writes made by another fiber of their core.
  std::uint64_t combined_globally = 0;  ///< Writes dropped for a later one in their queue.
  std::uint64_t absorbed = 0;           ///< Writes dropped for the one that they lost to.
  std::uint64_t queued = 0;             ///< Times that a writer joined a queue, or took a lock.
  std::uint64_t queue_timeouts = 0;
  std::uint64_t heap_bytes = 0;  ///< Taken from the memory node for records.
};

/// A key-value store on a memory node. Keys and values are any bytes, and every operation is
/// linearizable. A `Store` is a handle that every core of its runtime may use or copy; the last
/// copy closes the store. Each call parks the fiber, and throws `Error` if it fails.
class Store {
 public:
  /// Sees the present value, if any. Either fills `next`, which starts empty, and returns true, or
  /// returns false to leave the key as it is.
  using Edit = FunctionRef<bool(std::optional<std::string_view> old, std::string& next)>;

  /// Opens the store at `shm://` (a new, embedded memory node), `shm://NAME`,
  /// `verbs://HOST:PORT` or, in a simulation, `sim://`, creating it if the memory node has none.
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
  /// `value` is written only after the last park, so the fibers of a core may share one.
  bool get(std::string_view key, std::string& value) const;

  /// Sets the value, whether or not the key is present.
  void put(std::string_view key, std::string_view value) const;

  /// Sets the value only if the key is present, and returns whether it was.
  bool update(std::string_view key, std::string_view value) const;

  /// Sets the value only if the key is absent, and returns whether it was. One racer wins.
  bool insert(std::string_view key, std::string_view value) const;

  /// Removes the key, and returns whether it was present.
  bool erase(std::string_view key) const;

  /// Atomically replaces the value by `fn(old)`. The function may run more than once, and on
  /// another fiber of this core. It must not park. If it throws, only this call fails.
  template <std::invocable<std::optional<std::string_view>> Fn>
  void modify(std::string_view key, Fn&& fn) const {
    modify(key, [&fn](std::optional<std::string_view> old, std::string& next) {
      next = fn(old);
      return true;
    });
  }

  /// The same without allocating. Returns what `edit` returned in the run that counted.
  bool modify(std::string_view key, Edit edit) const;

  const Description& description() const noexcept;

  /// Sums the counters of every core.
  Statistics statistics() const;

 private:
  class Handle;

  explicit Store(std::shared_ptr<Handle> handle);

  std::shared_ptr<Handle> handle_;
};

}  // namespace pippin::kv
