#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "rdma/connection.h"

namespace pippin::kv {

/// Finds one of the store's named areas on the memory node, or has it made of `size` zeroed bytes.
/// Zeros are a valid, empty state of every area, so clients need not agree on who creates a store.
/// `smaller` completes "ask for" in the error for a node that is full.
rdma::Extent open_area(rdma::Connection& connection, std::string_view name, std::uint64_t size,
                       std::string_view smaller = "fewer stores");

/// Gives a zero word its first value, and returns the value that it has.
std::uint64_t set_once(rdma::Connection& connection, rdma::RemoteAddress word, std::uint64_t value);

/// A word that says what an area holds: a magic number of six bytes, then a version of two.
struct Format {
  std::string_view what;
  std::uint64_t magic;
  std::uint64_t version;
};

/// Marks a new area, and throws if an old one has another format.
void check_format(rdma::Connection& connection, rdma::RemoteAddress word, const Format& format);

/// What every core that is at work reads once a round.
struct Notices {
  std::uint64_t clients_seen = 0;  ///< One more than the highest index that any client has had.

  /// Grows when a collection begins and when it ends, so it is odd during one.
  std::uint64_t collection = 0;

  /// Grows before the memory of any part of an index is reused, to empty the caches.
  std::uint64_t generation = 0;

  /// About how many bytes of the heap are neither in use nor listed as free.
  std::int64_t slack = 0;

  /// The calendar time, in milliseconds, before which only a writer in need may collect.
  std::uint64_t next_collection = 0;
};

/// The words that all clients of a memory node's stores share, and where they are.
class Root {
 public:
  /// Opens the root, and checks its format. Parks.
  explicit Root(rdma::Connection& connection);

  /// Random for each node, so that nobody can choose keys that collide.
  std::uint64_t hash_seed() const { return hash_seed_; }

  rdma::RemoteAddress epoch() const { return start_ + offsetof(Layout, epoch); }
  rdma::RemoteAddress next_version() const { return start_ + offsetof(Layout, next_version); }
  rdma::RemoteAddress collector() const { return start_ + offsetof(Layout, collector); }
  rdma::RemoteAddress cluster() const { return start_ + offsetof(Layout, cluster); }
  rdma::RemoteAddress notices() const { return start_ + offsetof(Layout, notices); }
  rdma::RemoteAddress clients_seen() const { return notices() + offsetof(Notices, clients_seen); }
  rdma::RemoteAddress collection() const { return notices() + offsetof(Notices, collection); }
  rdma::RemoteAddress generation() const { return notices() + offsetof(Notices, generation); }
  rdma::RemoteAddress slack() const { return notices() + offsetof(Notices, slack); }
  rdma::RemoteAddress next_collection() const {
    return notices() + offsetof(Notices, next_collection);
  }

 private:
  struct Layout {
    std::uint64_t format;
    std::uint64_t hash_seed;
    std::uint64_t epoch;
    std::uint64_t next_version;
    std::uint64_t collector;  ///< The client that is collecting, if any.
    Notices notices;
    std::uint64_t cluster;  ///< The one that the node has joined, if any.
    std::array<std::uint64_t, 53> reserved;
  };

  rdma::RemoteAddress start_;
  std::uint64_t hash_seed_ = 0;
};

/// The name of a client's process, unless the client is gone and fenced. Parks.
std::optional<std::string> find_client(rdma::Connection& connection, rdma::ClientId client);

/// The calendar time in milliseconds, as the formats have it.
inline std::uint64_t calendar_ms(const sched::Scheduler& scheduler) {
  return static_cast<std::uint64_t>(scheduler.calendar_time().time_since_epoch() /
                                    std::chrono::milliseconds{1});
}

/// Whether such a time has come. 0 never does.
inline bool has_passed(std::uint64_t time_ms, const sched::Scheduler& scheduler) {
  return time_ms != 0 && time_ms <= calendar_ms(scheduler);
}

}  // namespace pippin::kv
