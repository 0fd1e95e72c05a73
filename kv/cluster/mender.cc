#include "kv/cluster/mender.h"

#include "kv/cluster/claims.h"
#include "kv/cluster/look.h"
#include "kv/together.h"

namespace pippin::kv::cluster {

/// A writer of an earlier epoch would pass a learner by, behind the back of the walk.
bool Mender::await_fence(std::uint64_t epoch) {
  Routes& routes = router_.routes();
  while (routes.map().epoch < epoch) sleep_for(routes.map().lease() / 1024);
  for (std::size_t number = 0; number < routes.map().partitions.size(); ++number) {
    if (routes.map().epoch != epoch) return false;
    const Partition& partition = routes.map().partitions[number];
    if (!partition.has(node_) || !routes.map().is_served(partition)) continue;
    Routes::Patience patience;
    routes.to_partition(number, patience);
  }
  return true;
}

Mender::Task Mender::task_for(const Map& map, const Client& client, SlotWord word,
                              RecordView record, bool is_patrol) const {
  const Partition& partition = map.partitions[map.partition_of(client.key_of(record.key()))];
  if (!partition.has(node_)) return Task::kRemove;
  const bool leads = partition.is_led_by(node_);
  // Its anchor may be on any node, and a wait for that must not hold up the mending.
  if (word.is_claim() && leads && is_patrol && router_.routes().is_whole()) return Task::kResolve;
  const bool is_left_over =
      !word.has_value() || client.workplace().finder.has_expired(record.expiry());
  const bool is_owed = leads ? !partition.learners.empty() ||
                                   (partition.copies.size() > 1 && !record.header().is_settled())
                             : partition.has_learner(node_);
  return is_left_over || is_owed ? Task::kSettle : Task::kNone;
}

void Mender::carry_out(Task task, const Key& key, std::uint64_t epoch) {
  if (task == Task::kResolve) find_past_claims(router_, key, Locker::Manner::kWait);
  if (task != Task::kRemove) return router_.settle(key);

  Routes::Patience patience;
  const Routes::Pass pass = router_.routes().to_node(node_, patience);
  if (pass.map().epoch != epoch) return;
  Look look{*pass.clients().front(), key};
  for (bool is_gone = false; !is_gone; look.do_chores()) {
    look.take(Part::kHeader);
    is_gone = !look.has_slot() || look.remove();
    look.let_go();
  }
}

bool Mender::walk(std::uint64_t epoch, bool is_patrol) {
  constexpr std::size_t kKeysAtOnce = 512;
  std::vector<std::pair<Task, std::string>> tasks;
  Stretch stretch{.wanted = kKeysAtOnce};
  for (Position position; !position.is_over; tasks.clear(), stretch.slots.clear()) {
    const Time started = Clock::now();
    {
      Routes::Patience patience;
      const Routes::Pass pass = router_.routes().to_node(node_, patience);
      if (pass.map().epoch != epoch) return false;
      Client& client = *pass.clients().front();
      const Heap::Pin pin{client.heap()};
      client.workplace().index.walk(position, stretch);
      if (is_patrol)
        std::erase_if(stretch.slots, [](Sighting seen) { return seen.word.is_plain(); });
      RecordCopies records{client.connection()};
      records.fetch_heads(stretch.slots);
      for (std::size_t i = 0; i < stretch.slots.size(); ++i) {
        const Task task =
            task_for(pass.map(), client, stretch.slots[i].word, records[i], is_patrol);
        if (task != Task::kNone) tasks.emplace_back(task, records[i].key());
      }
    }
    const Duration walked = Clock::now() - started;
    sched::Scheduler& scheduler = router_.scheduler();
    do_together(scheduler, scheduler.current().lineage, tasks.size(), [&](std::size_t i) {
      carry_out(tasks[i].first, router_.key_of(tasks[i].second), epoch);
    });
    keys_tended_ += tasks.size();
    const bool found_little = tasks.size() * 16 <= stretch.slots.size();
    const Duration longest_rest = router_.routes().map().lease() / 64;
    sleep_for(is_patrol && found_little ? std::min(100 * walked, longest_rest) : Duration{});
  }
  return router_.routes().map().epoch == epoch;
}

}  // namespace pippin::kv::cluster
