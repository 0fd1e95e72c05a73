#include "kv/cluster/member/departure.h"

#include <set>

#include "kv/cluster/client/prober.h"
#include "kv/cluster/map/plan.h"
#include "rdma/connection.h"
#include "runtime/log.h"

namespace pippin::kv::cluster {
namespace {

using namespace std::chrono_literals;

/// The members that are up in `next`, and have a copy of a partition that `self` has in `map`.
std::set<const Member*> other_copies_of(Instance self, const Map& map, const Map& next) {
  std::set<const Member*> others;
  for (std::size_t number = 0; number < map.partitions.size(); ++number) {
    if (!map.partitions[number].has_copy(self)) continue;
    for (const Instance node : next.partitions[number].copies) {
      if (next.is_up(node)) others.insert(next.member(node));
    }
  }
  return others;
}

/// Throws unless the member answers. A crashed member stays up in the map until its lease lapses,
/// and leaving the last copy of a partition to it would lose that partition.
void probe(const Member& member, const AgentOptions& options, Duration longest) {
  if (answers(member.url, member.instance, options.fabric, longest)) return;
  fail(Errc::kUnavailable, "the member at {}, which has the other copy, does not answer",
       member.url);
}

enum class Step { kLeft, kRaced, kHasLastCopies };

/// Throws if etcd or a member with another copy does not answer.
Step try_to_leave(EtcdClient& etcd_client, const AgentOptions& options, Instance self) {
  ClusterState state = ClusterState::read(etcd_client);
  if (!state.map) fail(Errc::kUnavailable, "etcd has lost the cluster's map");
  const Map& map = *state.map;
  if (map.member(self) == nullptr) return Step::kLeft;

  std::erase_if(state.present, [self](const MemberStatus& each) { return each.instance == self; });
  Map next = state.plan();
  if (map.stores.empty()) forget(next, options.url);  // There are no keys to lose.
  for (const Member* const other : other_copies_of(self, map, next))
    probe(*other, options, map.lease() / 3);
  if (next.member(self) == nullptr) {
    return state.propose(etcd_client, std::move(next), status_key(options.url)) ? Step::kLeft
                                                                                : Step::kRaced;
  }
  if (!options.saves_memory() && !map.member(self)->is_draining) {
    next = map;
    std::ranges::find(next.members, self, &Member::instance)->is_draining = true;
    state.propose(etcd_client, std::move(next));
  }
  return Step::kHasLastCopies;
}

}  // namespace

void depart(EtcdClient& etcd_client, const AgentOptions& options, Instance self, Duration lease) {
  // A member that saves its memory stops by this time even if it gets no answers. By then the lease
  // of any member that had crashed has lapsed.
  const Time may_save_anyway = Clock::now() + 2 * lease;
  for (Time next_notice{};; sleep_for(lease / 16)) {
    std::string reason =
        "it has the last copy of some keys, until another member has taken them over; add one if "
        "there is none";
    try {
      Step step = Step::kRaced;
      while (step == Step::kRaced) step = try_to_leave(etcd_client, options, self);
      if (step == Step::kLeft || options.saves_memory()) return;
    } catch (const Error& error) {
      if (options.saves_memory() && Clock::now() >= may_save_anyway) return;
      reason = fmt::format("it cannot tell that its keys are safe: {}", error.what());
    }
    if (!options.logs || Clock::now() < next_notice) continue;
    runtime::log("this node stays up, because {}. A second signal stops it regardless.", reason);
    next_notice = Clock::now() + 10s;
  }
}

}  // namespace pippin::kv::cluster
