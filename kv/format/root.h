#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kv/format/clock.h"
#include "rdma/connection.h"

namespace pippin::kv {

/// How many bytes of a node ordinary writes must leave free, so that keys can still be erased when
/// the node is full.
inline std::uint64_t reserve_of(const rdma::Connection& connection) {
  return std::clamp(connection.membership().region_size / 128, 8 * kKiB, 16 * kMiB);
}

/// The `Errc::kFull` that `open_area` throws. A garbage collection may free enough space: see
/// `open_with_areas`.
struct NoRoomForArea : Error {
  NoRoomForArea(const std::string& message, std::string_view its_name, std::uint64_t its_size)
      : Error{Errc::kFull, message}, name{its_name}, size{its_size} {}

  rdma::Name name;
  std::uint64_t size;
};

/// Finds one of the store's named areas on the memory node, or has the node create it with `size`
/// zeroed bytes. Zeros are a valid, empty state of every area, so clients need not agree on who
/// creates a store. If the node is full, the error message ends with "ask for" and `smaller`.
rdma::Extent open_area(rdma::Connection& connection, std::string_view name, std::uint64_t size,
                       std::string_view smaller = "fewer stores");

struct Area {
  std::string name;
  rdma::Extent extent;
};

/// The areas that start below `end`, in the order of their addresses. Parks.
std::vector<Area> list_areas(rdma::Connection& connection, rdma::RemoteAddress end = {UINT64_MAX});

/// Sets `word` to `value` if it is still zero. Returns what the word holds afterwards.
std::uint64_t set_once(rdma::Connection& connection, rdma::RemoteAddress word, std::uint64_t value);

/// Raises `word` to at least `value`. Parks, unless `value` is 0.
void raise_word(rdma::Connection& connection, rdma::RemoteAddress word, std::uint64_t value);

/// A word that says what an area holds: a magic number of six bytes, then a version of two.
struct Format {
  std::string_view what;
  std::uint64_t magic;
  std::uint64_t version;
};

/// Stamps a new area with `format`, and throws if an existing area has another magic number or a
/// later version. An area of an earlier version is only stamped again, not converted, so each
/// version must give a meaning to zeros in the words that used to be reserved.
void check_format(rdma::Connection& connection, rdma::RemoteAddress word, const Format& format);

/// The node-wide words that every active core reads once in each round of its `Reclaimer`.
struct GlobalState {
  std::uint64_t clients_seen = 0;  ///< One more than the highest index that any client has had.

  /// Grows when a collection begins and when it ends, so it is odd during one.
  std::uint64_t collection = 0;

  /// Is incremented before the memory of any part of an index is reused, which makes every client
  /// empty its index caches.
  std::uint64_t generation = 0;

  /// About how many bytes of the heap are neither in use nor listed as free.
  std::int64_t slack = 0;

  /// The calendar time, in milliseconds, before which only a writer that is out of memory may start
  /// a collection.
  std::uint64_t next_collection = 0;
  std::uint64_t cluster = 0;   ///< The id of the cluster that the node has joined, or 0.
  std::uint64_t snapshot = 0;  ///< A `SnapshotWord`.
  std::uint64_t log_head = 0;  ///< How many words of the change log the snapshot has consumed.
  /// Tells a checkpoint whether anything was written since the last checkpoint. Writers make it
  /// odd, and a checkpoint makes it even before it begins. It only grows.
  std::uint64_t changes = 0;
};

/// The words that all clients of a memory node's stores share, and where they are.
class Root {
 public:
  /// A table that every node has.
  struct Table {
    std::string_view name;
    std::uint64_t size;
  };

  /// The name and size of the change log, and of the table of erasure stamps.
  static std::array<Table, 2> tables_for(const rdma::Connection& connection);

  /// Opens the root, and checks its format. If `clock` is null, the root uses a clock of its own,
  /// which it sets from the node once. Parks.
  explicit Root(rdma::Connection& connection, const StoreClock* clock = nullptr);
  Root(const Root&) = delete;
  Root& operator=(const Root&) = delete;

  const StoreClock& clock() const { return clock_; }

  /// A random number that changes whenever the node has started empty or was rolled back to an
  /// earlier state.
  std::uint64_t history() const { return history_; }

  /// Call on a node that was rolled back to an earlier state, before any client writes. Parks.
  void begin_history(rdma::Connection& connection);

  rdma::Extent change_log() const { return change_log_; }
  rdma::Extent erasure_stamps() const { return erasure_stamps_; }

  /// Random for each node, so that nobody can choose keys that collide.
  std::uint64_t hash_seed() const { return hash_seed_; }

  rdma::RemoteAddress epoch() const { return start_ + offsetof(Layout, epoch); }
  rdma::RemoteAddress next_version() const { return start_ + offsetof(Layout, next_version); }
  rdma::RemoteAddress collector() const { return start_ + offsetof(Layout, collector); }
  rdma::RemoteAddress log_tail() const { return start_ + offsetof(Layout, log_tail); }
  rdma::RemoteAddress refusals() const { return start_ + offsetof(Layout, refusals); }
  rdma::RemoteAddress largest_record() const { return start_ + offsetof(Layout, largest_record); }
  rdma::RemoteAddress epoch_summary() const { return start_ + offsetof(Layout, epoch_summary); }
  rdma::RemoteAddress read_moment() const { return start_ + offsetof(Layout, read_moment); }
  rdma::RemoteAddress checkpoint_step() const { return start_ + offsetof(Layout, checkpoint_step); }
  rdma::RemoteAddress global_state() const { return start_ + offsetof(Layout, global_state); }
  rdma::RemoteAddress clients_seen() const {
    return global_state() + offsetof(GlobalState, clients_seen);
  }
  rdma::RemoteAddress collection() const {
    return global_state() + offsetof(GlobalState, collection);
  }
  rdma::RemoteAddress generation() const {
    return global_state() + offsetof(GlobalState, generation);
  }
  rdma::RemoteAddress slack() const { return global_state() + offsetof(GlobalState, slack); }
  rdma::RemoteAddress cluster() const { return global_state() + offsetof(GlobalState, cluster); }
  rdma::RemoteAddress snapshot() const { return global_state() + offsetof(GlobalState, snapshot); }
  rdma::RemoteAddress log_head() const { return global_state() + offsetof(GlobalState, log_head); }
  rdma::RemoteAddress changes() const { return global_state() + offsetof(GlobalState, changes); }
  rdma::RemoteAddress next_collection() const {
    return global_state() + offsetof(GlobalState, next_collection);
  }

 private:
  struct Layout {
    std::uint64_t format;
    std::uint64_t hash_seed;
    std::uint64_t epoch;
    std::uint64_t next_version;
    std::uint64_t collector;  ///< The client that is collecting, if any.
    GlobalState global_state;
    std::uint64_t log_tail;  ///< How many words of the change log writers have reserved.
    std::uint64_t history;
    std::uint64_t checkpoint_step;  ///< How far a member has come in its cluster's checkpoint.
    std::uint64_t refusals;         ///< How many writes were refused for lack of memory.
    std::uint64_t largest_record;   ///< What `Blocks` adds to the reserve.
    std::uint64_t epoch_summary;    ///< See `Epochs::Summary`.
    std::uint64_t read_moment;      ///< See `CommitStamps`.
    std::array<std::uint64_t, 11> reserved;
    /// Stand-ins for the two tables, on a node that was full before they could be created.
    std::array<std::array<std::uint64_t, 16>, 2> small_tables;
  };
  static_assert(sizeof(Layout) == 512);

  rdma::Extent open_table(rdma::Connection& connection, std::size_t number) const;

  rdma::RemoteAddress start_;
  StoreClock own_clock_;
  const StoreClock& clock_;
  std::uint64_t hash_seed_ = 0;
  std::uint64_t history_ = 0;
  rdma::Extent change_log_;
  rdma::Extent erasure_stamps_;
};

/// The name of a client's process, or none if the client is gone and fenced. Parks.
std::optional<std::string> find_client(rdma::Connection& connection, rdma::ClientId client);

}  // namespace pippin::kv
