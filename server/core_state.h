#pragma once

#include <array>

#include "base/intrusive_list.h"
#include "server/keyspace.h"

namespace pippin::serve {

/// A client that is connected to a core.
class Client : public ListHook {
 public:
  virtual ~Client() = default;

  /// The client's line in Redis's `CLIENT LIST`, or an empty string.
  virtual std::string describe() const { return {}; }
};

enum class Protocol : std::uint8_t { kResp, kMemcached, kRpc };

/// What a server counts, on one core or on all.
struct Counters {
  Counters& operator+=(const Counters& other);

  std::uint64_t commands = 0;
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  std::uint64_t accepted = 0;
  std::uint64_t turned_away = 0;
  std::uint64_t malformed = 0;
  std::uint64_t not_reading = 0;
};

/// A server's per-core state: the core's connections and statistics.
class CoreState final : public runtime::Service {
 public:
  /// The statistics of one command.
  struct CommandCounters {
    std::uint64_t calls = 0;
    std::uint64_t errors = 0;
    std::string_view name;
    std::unique_ptr<Histogram> latencies;
  };

  static constexpr std::size_t kMostCommands = 128;

  CoreState(const kv::Store& store, std::size_t max_request)
      : store_{store}, max_request_{max_request} {}

  Keyspace keyspace() { return {store_, max_request_}; }

  /// Runs and counts `work`, which returns whether it succeeded, and times a sample of the calls.
  /// `name` must outlive this object.
  template <class Work>
  [[gnu::always_inline]] void account(Protocol protocol, std::size_t command, std::string_view name,
                                      Work work) {
    constexpr std::uint64_t kSampleEvery = 64;
    CommandCounters& account = command_counters_[static_cast<std::size_t>(protocol)][command];
    const bool is_timed = account.calls++ % kSampleEvery == 0;
    const Time started = is_timed ? open(account, name) : Time{};
    if (!work()) ++account.errors;
    if (is_timed) [[unlikely]]
      account.latencies->record(static_cast<std::uint64_t>((Clock::now() - started).count()));
  }

  void count_look_up(bool is_hit) { ++(is_hit ? counters.hits : counters.misses); }

  /// A copy of `counters`, with `commands` filled in.
  Counters all_counters() const;

  void report(runtime::Metrics& metrics) const override;

  Counters counters;
  IntrusiveList<Client> connections;

 private:
  static Time open(CommandCounters& account, std::string_view name);

  const kv::Store& store_;
  std::size_t max_request_;
  std::array<std::array<CommandCounters, kMostCommands>, 3> command_counters_;
};

}  // namespace pippin::serve
