#pragma once

#include <map>
#include <set>

#include "kv/cluster/client/router.h"

namespace pippin::kv::cluster {

/// Walks one store on one memory node, as an ordinary client. It copies the keys of which the node
/// is the primary to the learners, removes keys that the node should not have, and cleans up
/// expired records and whatever dead clients have left. Calls park, cancellably.
class Repairer {
 public:
  /// The repair that one map version requires of the node. A later version does not abort the job,
  /// since most versions leave most partitions as they are. `tests/models/repair.pml` checks that
  /// this is safe.
  struct Job {
    std::uint64_t version = 0;
    std::set<std::size_t>
        to_empty{};                  ///< Partitions that are about to be loaded from a checkpoint.
    std::set<std::size_t> failed{};  ///< Partitions in which some key could not be repaired.
    std::string why_failed{};
  };

  Repairer(Router& router, Instance node) : router_{router}, node_{node} {}

  /// Throws as a store's calls do if the repairer's own node stays unreachable.
  void repair(Job& job);

  /// A background walk that only cleans up, and sleeps most of the time. It stops if the map moves
  /// past `version`.
  void scrub(std::uint64_t version);

  std::uint64_t keys_repaired() const { return keys_repaired_; }

 private:
  enum class Task { kNone, kReplicate, kResolve, kRemove };

  struct Item {
    Task task;
    std::string key;
    std::size_t size;  ///< The size of the key's record.
  };
  using Tasks = std::vector<Item>;

  void await_fence(Job& job);
  void walk(Job& job, bool is_scrub);

  /// Walks one batch of keys, and adds the work that they need to `tasks`. Returns how many keys it
  /// has looked at.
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
  // How many bytes may be copied to each learner before its free memory is checked again.
  std::map<Instance, std::uint64_t> allowances_;
  sched::LocalMutex asking_{router_.scheduler()};
};

}  // namespace pippin::kv::cluster
