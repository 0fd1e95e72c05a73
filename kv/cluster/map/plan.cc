#include "kv/cluster/map/plan.h"

#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "kv/cluster/map/placement.h"

namespace pippin::kv::cluster {
namespace {

/// Whether a rollback of the lost partitions could undo only a part of a transaction, because
/// another partition keeps its later state.
bool could_tear_transactions(const Map& map) {
  return map.has_transactions && std::ranges::any_of(map.partitions, [&](const Partition& each) {
           return each.checkpoint == 0 &&
                  std::ranges::any_of(each.copies, [&](Instance node) { return map.is_up(node); });
         });
}

class Planner {
 public:
  Planner(const Map& map, std::span<const MemberStatus> present, std::uint64_t complete)
      : map_{map}, next_{map}, version_{map.version + 1}, complete_{complete} {
    for (Member& member : next_.members) member.is_up = false;
    for (const MemberStatus& each : present) note_status(each);
    wanted_ = place_partitions(next_);
  }

  Map plan() && {
    restore_lost_partitions();
    for (std::size_t number = 0; number < wanted_.size(); ++number) change_copies(number);
    for (const Partition& partition : next_.partitions) {
      for (const Instance node : partition.copies) ++loads_[node];
    }
    for (std::size_t number = 0; number < wanted_.size(); ++number) keep_learners(number);
    for (std::size_t number = 0; number < wanted_.size(); ++number) add_learners(number);
    std::erase_if(next_.members, [&](const Member& member) {
      return !member.is_up && loads_[member.instance] == 0;
    });
    return std::move(next_);
  }

 private:
  /// A member that is up, and one of its checkpoints.
  struct Source {
    const MemberStatus* member = nullptr;
    const CheckpointFile* file = nullptr;
  };

  void note_status(const MemberStatus& status) {
    auto member = std::ranges::find(next_.members, status.instance, &Member::instance);
    if (member == next_.members.end()) {
      if (next_.members.size() == kMostMembers) return;
      member = next_.members.emplace(member);
    }
    *member = {status.instance,     status.url,    true,
               member->is_draining, status.memory, status.folder};
    present_[status.instance] = &status;
  }

  bool is_up(Instance node) const { return present_.contains(node); }
  bool is_wanted(std::size_t number, Instance node) const {
    return std::ranges::count(wanted_[number], node) != 0;
  }

  /// Whether the node has repaired the partition in a walk that began at map version `since` or
  /// later.
  bool has_repaired(Instance node, std::size_t number, std::uint64_t since) const {
    const auto found = present_.find(node);
    return found != present_.end() && found->second->repaired >= since &&
           std::ranges::count(found->second->unrepaired, number) == 0;
  }

  /// Whether `later` is a new instance with the data directory of `former`. If so, the memory of
  /// `former` is gone for good.
  bool is_successor(Instance former, const MemberStatus& later) const {
    return later.folder != 0 && later.instance != former &&
           next_.member(former)->folder == later.folder;
  }

  /// The best file to restore the partition from: among the files from shutdowns if
  /// `is_from_shutdown`, and otherwise among the cluster-wide checkpoints.
  Source source_for(std::size_t number, bool is_from_shutdown) const {
    const Partition& partition = next_.partitions[number];
    Source best;
    std::tuple<bool, std::uint64_t, bool> best_merit{};
    for (const auto& [node, member] : present_) {
      // A file that is older than the complete checkpoint may seem the best only because the member
      // with a newer file has not returned yet. So accept such a file only from a restarted copy of
      // the partition, or if all copies were forgotten.
      const bool takes_any =
          partition.copies.empty() ||
          std::ranges::any_of(partition.copies, [&, &later = *member](Instance former) {
            return is_successor(former, later);
          });
      for (const CheckpointFile& file : member->checkpoints) {
        const std::tuple merit{file.id == complete_, file.id, is_wanted(number, node)};
        if (file.is_from_shutdown() == is_from_shutdown && file.has(number) &&
            (file.id >= complete_ || takes_any) && merit > best_merit) {
          best = {member, &file};
          best_merit = merit;
        }
      }
    }
    return best;
  }

  /// Whether there was one moment, after the last cluster-wide checkpoint, at which the members
  /// that had these partitions were all stopped. If so, their files are consistent with each other.
  bool were_stopped_together(std::span<const std::size_t> numbers) const {
    std::uint64_t from = 0;
    std::uint64_t until = UINT64_MAX;
    for (const std::size_t number : numbers) {
      const CheckpointFile* const file = source_for(number, /*is_from_shutdown=*/true).file;
      if (file == nullptr || file->id < complete_) return false;
      from = std::max(from, file->from);
      until = std::min(until, file->until);
    }
    return from <= until;
  }

  // Decides for all lost partitions at once, so that they go back to the same moment. A member that
  // is only cut off may still return with its memory, so nothing is rolled back until each missing
  // member has restarted or has been forgotten. Nor is anything rolled back if that could tear a
  // transaction, except for partitions that the operator has given up, or whose earlier
  // rollback has not finished.
  void restore_lost_partitions() {
    std::vector<std::size_t> lost;
    std::set<Instance> down;
    for (std::size_t number = 0; number < wanted_.size(); ++number) {
      const auto& [term, copies, learners, checkpoint, emptied] = next_.partitions[number];
      if (term == 0 || std::ranges::any_of(copies, [this](Instance node) { return is_up(node); }))
        continue;
      lost.push_back(number);
      down.insert(copies.begin(), copies.end());
    }
    if (!std::ranges::all_of(
            down, [this](Instance node) { return has_restarted(next_, *next_.member(node)); }))
      std::erase_if(
          lost, [this](std::size_t number) { return !next_.partitions[number].copies.empty(); });
    if (could_tear_transactions(next_)) {
      std::erase_if(lost, [this](std::size_t number) {
        const Partition& partition = next_.partitions[number];
        return !partition.copies.empty() && partition.checkpoint == 0;
      });
    }
    const bool prefers_shutdowns = were_stopped_together(lost);
    for (const std::size_t number : lost) {
      Partition& partition = next_.partitions[number];
      Source source = source_for(number, prefers_shutdowns);
      const Source from_shutdown = source_for(number, /*is_from_shutdown=*/true);
      if (source.file == nullptr || (source.file->id < complete_ && from_shutdown.file != nullptr &&
                                     from_shutdown.file->id > source.file->id))
        source = from_shutdown;
      if (source.file != nullptr) {
        partition = {partition.term + 1, {source.member->instance}, {}, source.file->id, version_};
        next_.losses = map_.losses + 1;
      } else if (map_.stores.empty() && !partition.copies.empty()) {
        partition = {.term = partition.term + 1,
                     .emptied = version_};  // There were no keys to lose.
      } else if (!partition.copies.empty()) {
        // It follows the others once a member with its file has returned.
        partition.checkpoint = std::max(partition.checkpoint, complete_);
      }
    }
  }

  void change_copies(std::size_t number) {
    auto& [term, copies, learners, checkpoint, emptied] = next_.partitions[number];
    const Wanted& wanted = wanted_[number];
    const Instance primary = copies.empty() ? 0 : copies.front();
    if (checkpoint != 0) {
      if (has_repaired(primary, number, emptied)) checkpoint = 0;
      return;
    }
    if (copies.empty()) {
      // A partition whose copies were forgotten starts again only on a node that has removed its
      // stale keys of that partition. Otherwise those keys would reappear.
      if (wanted.empty() || (term != 0 && !has_repaired(wanted.front(), number, emptied))) return;
      copies = {wanted.front()};
    }
    if (std::ranges::none_of(copies, [this](Instance node) { return is_up(node); })) return;
    std::erase_if(copies, [this](Instance node) { return !is_up(node); });
    for (const auto [node, since] : learners) {
      if (has_repaired(primary, number, since) && has_repaired(node, number, since))
        copies.push_back(node);
    }
    const Partition& partition = next_.partitions[number];
    if (!wanted.empty() &&
        std::ranges::all_of(wanted, [&](Instance node) { return partition.has_copy(node); }))
      copies = wanted;
    while (copies.size() > map_.copies) {
      const auto is_kept = [&](Instance node) { return is_wanted(number, node); };
      copies.erase(std::find_if_not(copies.rbegin(), copies.rend(), is_kept).base() - 1);
    }
    if (copies.front() != primary) ++term;
  }

  /// Counts one more partition against the node's limit. Returns false if the node is at the limit.
  bool take_place(Instance node) {
    const bool has_room = loads_[node] < present_.at(node)->most_partitions;
    loads_[node] += has_room ? 1 : 0;
    return has_room;
  }

  // A partition that lacks a copy keeps its learner even if placement has come to prefer another
  // node. Otherwise a node that keeps joining and leaving would make the repair start over each
  // time.
  void keep_learners(std::size_t number) {
    Partition& partition = next_.partitions[number];
    std::size_t lacking = map_.copies - std::min<std::size_t>(partition.copies.size(), map_.copies);
    for (auto [node, since] : std::exchange(partition.learners, {})) {
      const bool was_promoted = has_repaired(node, number, since) &&
                                has_repaired(map_.partitions[number].copies.front(), number, since);
      if (!next_.is_served(partition) || !is_up(node) || was_promoted ||
          (lacking == 0 && !is_wanted(number, node)) || !take_place(node))
        continue;
      lacking -= lacking != 0 ? 1 : 0;
      partition.learners.push_back(
          {node, partition.term == map_.partitions[number].term ? since : version_});
    }
  }

  void add_learners(std::size_t number) {
    Partition& partition = next_.partitions[number];
    for (const Instance node : wanted_[number]) {
      if (next_.is_served(partition) && !partition.has(node) &&
          partition.learners.size() < kMostCopies && take_place(node))
        partition.learners.push_back({node, version_});
    }
  }

  const Map& map_;
  Map next_;
  std::uint64_t version_;  // The version that `next_` will have.
  std::uint64_t complete_;
  std::map<Instance, const MemberStatus*> present_;
  std::vector<Wanted> wanted_;
  std::map<Instance, std::uint32_t> loads_;
};

}  // namespace

Map plan(const Map& map, std::span<const MemberStatus> present, std::uint64_t complete) {
  return Planner{map, present, complete}.plan();
}

bool has_restarted(const Map& map, const Member& member) {
  return member.folder != 0 && std::ranges::any_of(map.members, [&](const Member& later) {
           return later.is_up && later.folder == member.folder;
         });
}

std::string advice_on_rollback(const Map& map) {
  const auto is_back = [&](const Member& each) { return each.is_up || has_restarted(map, each); };
  // A member that has not restarted may still return with its memory.
  if (std::ranges::all_of(map.members, &Member::is_up) ||
      !std::ranges::all_of(map.members, is_back) || !could_tear_transactions(map))
    return {};
  return "some partitions have lost all their copies. To take only those back to the checkpoint, "
         "which may undo parts of transactions, run pippin cluster rollback. To take all "
         "partitions back, which loses every write since the crash too, kill -9 every member, and "
         "then start them again";
}

void forget(Map& map, std::string_view url) {
  const auto is_meant = [url](const Member& member) { return !member.is_up && member.url == url; };
  if (std::erase_if(map.members, is_meant) != 0) ++map.losses;
  const auto is_forgotten = [&](Instance node) { return map.member(node) == nullptr; };
  for (Partition& partition : map.partitions) {
    if (!partition.copies.empty() && is_forgotten(partition.copies.front())) ++partition.term;
    if (std::erase_if(partition.copies, is_forgotten) != 0 && partition.copies.empty())
      partition = {.term = partition.term, .emptied = map.version + 1};
  }
}

}  // namespace pippin::kv::cluster
