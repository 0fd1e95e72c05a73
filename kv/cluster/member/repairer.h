#pragma once

#include <map>
#include <set>

#include "kv/cluster/client/router.h"

namespace pippin::kv::cluster {

/// Goes through one store on one memory node, as a client like any other. It gives learners the
/// keys that the node is the primary of, removes what the node should not have, and clears away
/// what has expired or what dead clients have left. Calls park, cancellably.
class Repairer {
 public:
  /// What an epoch asks of the node. Later epochs do not end it, since most of them leave most
  /// partitions as they are. `tests/models/repair.pml` checks that.
  struct Job {
    std::uint64_t version = 0;
    std::set<std::size_t>
        to_empty{};                  ///< Partitions that are about to be loaded from a checkpoint.
    std::set<std::size_t> failed{};  ///< Those in which some key could not be seen to.
    std::string why_failed{};
  };

  Repairer(Router& router, Instance node) : router_{router}, node_{node} {}

  /// Throws as a store's calls do if the node itself is out of reach for long.
  void repair(Job& job);

  /// Only clears away, and takes little of the time. It stops if a later epoch comes.
  void scrub(std::uint64_t version);

  std::uint64_t keys_repaired() const { return keys_repaired_; }

 private:
  enum class Task { kNone, kReplicate, kResolve, kRemove };

  struct Item {
    Task task;
    std::string key;
    std::size_t size;  ///< Of its record.
  };
  using Tasks = std::vector<Item>;

  void await_fence(Job& job);
  void walk(Job& job, bool is_scrub);

  /// Returns how many keys it has looked at.
  std::size_t find_tasks(const Job& job, bool is_scrub, Position& position, Tasks& tasks);
  bool is_unwanted(const Job& job, const Map& map, std::size_t number) const;
  Task task_for(const Job& job, const Map& map, const Client& client, SlotWord word,
                RecordView record, bool is_scrub) const;
  void carry_out(Job& job, const Item& item);
  void check_room_on_learners(std::size_t number, std::size_t size);
  void remove(const Job& job, const Key& key);

  Router& router_;
  Instance node_;
  std::uint64_t keys_repaired_ = 0;
  std::map<Instance, std::uint64_t> allowances_;  // What it may copy to each before it asks again.
  sched::LocalMutex asking_{router_.scheduler()};
};

}  // namespace pippin::kv::cluster
