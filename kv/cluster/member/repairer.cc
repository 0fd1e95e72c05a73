#include "kv/cluster/member/repairer.h"

#include "base/fail.h"
#include "kv/cluster/client/lock_records.h"
#include "kv/cluster/client/replica_step.h"
#include "kv/cluster/member/capacity_monitor.h"
#include "sched/parallel_for.h"

namespace pippin::kv::cluster {

void Repairer::repair(Job& job) {
  allowances_.clear();
  await_fence(job);
  walk(job, /*is_scrub=*/false);
}

void Repairer::scrub(std::uint64_t version) {
  Job job{version};
  walk(job, /*is_scrub=*/true);
}

/// Waits until clients with an earlier map version are fenced off from the node's partitions. Such
/// a client does not know the new learners, so they would miss its write to a key that the walk has
/// already passed.
void Repairer::await_fence(Job& job) {
  RoutingTable& routes = router_.routes();
  routes.await_map(job.version);
  RoutingTable::RetryDeadline deadline;
  for (std::size_t number = 0; number < routes.map().partitions.size(); ++number) {
    const Partition& partition = routes.map().partitions[number];
    if (!partition.has(node_) || !routes.map().is_served(partition)) continue;
    try {
      routes.to_partition(number, deadline);
    } catch (const Error& error) {
      job.failed.insert(number);
      job.why_failed = error.what();
    }
  }
}

bool Repairer::is_unwanted(const Job& job, const Map& map, std::size_t number) const {
  const Partition& partition = map.partitions[number];
  return !partition.has(node_) || (partition.checkpoint != 0 && job.to_empty.contains(number));
}

Repairer::Task Repairer::task_for(const Job& job, const Map& map, const Client& client,
                                  SlotWord word, RecordView record, bool is_scrub) const {
  const std::size_t number = map.partition_of(client.key_of(record.key()));
  const Partition& partition = map.partitions[number];
  if (is_unwanted(job, map, number)) return Task::kRemove;
  if (!map.is_served(partition)) return Task::kNone;
  const bool leads = partition.is_led_by(node_);
  // Only a scrub resolves lock records, and only while all partitions are served. The primary lock
  // may be on any node, and waiting for that node must not hold up a repair.
  if (word.is_lock_record() && leads && is_scrub && router_.routes().is_whole())
    return Task::kResolve;
  const bool is_left_over = !word.has_value() || client.clock().has_passed(record.expiry());
  const bool is_owed = leads ? !partition.learners.empty() ||
                                   (partition.copies.size() > 1 && !record.header().is_replicated())
                             : partition.has_learner(node_);
  return is_left_over || is_owed ? Task::kReplicate : Task::kNone;
}

// After one partition has failed, other partitions whose peers are closed fail at once. Otherwise
// each would wait for the same unreachable node.
void Repairer::carry_out(Job& job, const Item& item) {
  const Task task = item.task;
  const Key key = router_.key_of(item.key);
  const std::size_t number = router_.routes().map().partition_of(key);
  if (task != Task::kRemove && !job.failed.empty() && !router_.routes().is_open(number))
    job.failed.insert(number);
  if (task != Task::kRemove && job.failed.contains(number)) return;
  try {
    if (task == Task::kResolve) find_past_locks(router_, key, OnConflict::kWait);
    if (task == Task::kReplicate) check_room_on_learners(number, item.size);
    task == Task::kRemove ? remove(job, key) : router_.replicate(key);
  } catch (const Error& error) {
    job.failed.insert(number);
    job.why_failed = error.what();
  }
}

// Copying can fill a learner before its `CapacityMonitor` notices, so the repairer checks the free
// memory itself. It tells the monitor about a full learner by incrementing the learner's count of
// refusals.
void Repairer::check_room_on_learners(std::size_t number, std::size_t size) {
  const Map& latest = router_.routes().map();
  if (latest.partitions[number].learners.empty() || !latest.partitions[number].is_led_by(node_) ||
      CapacityMonitor::has_cache(latest))
    return;
  const std::scoped_lock turn{asking_};
  RoutingTable::RetryDeadline deadline;
  const RoutingTable::MapGuard guard = router_.routes().to_partition(number, deadline);
  for (std::size_t i = guard.map().partitions[number].copies.size(); i < guard.peers().size();
       ++i) {
    std::uint64_t& allowance = allowances_[guard.peers()[i]->instance()];
    if (allowance < size) {
      Client& learner = *guard.clients()[i];
      const std::uint64_t room =
          CapacityMonitor::takes_usual_share(guard.map(), guard.peers()[i]->instance())
              ? std::max<std::uint64_t>(size, learner.connection().membership().region_size / 8)
              : CapacityMonitor::room_on(learner);
      if (room < size) {
        rdma::fetch_and_add(learner.connection(), learner.heap().root().refusals(), 1);
        fail(Errc::kFull, "the memory node at {} is too full to learn more",
             guard.peers()[i]->url());
      }
      allowance = std::max<std::uint64_t>(size, room / 2 / guard.map().members.size());
    }
    allowance -= size;
  }
}

void Repairer::remove(const Job& job, const Key& key) {
  RoutingTable::RetryDeadline deadline;
  const RoutingTable::MapGuard guard = router_.routes().to_node(node_, deadline);
  if (!is_unwanted(job, guard.map(), guard.map().partition_of(key))) return;
  ReplicaStep step{*guard.clients().front(), key};
  for (bool is_gone = false; !is_gone; step.prepare_retry()) {
    step.read(Part::kHeader);
    is_gone = !step.has_slot() || step.remove();
  }
}

std::size_t Repairer::find_tasks(const Job& job, bool is_scrub, Position& position, Tasks& tasks) {
  constexpr std::size_t kKeysAtOnce = 512;
  WalkBatch walked{.wanted = kKeysAtOnce};
  RoutingTable::RetryDeadline deadline;
  const RoutingTable::MapGuard guard = router_.routes().to_node(node_, deadline);
  Client& client = *guard.clients().front();
  const Pin pin{client.heap().reclaimer()};
  client.context().index->walk(position, walked);
  if (is_scrub) std::erase_if(walked.slots, [](SlotSnapshot seen) { return seen.word.is_plain(); });
  RecordCopies records{client.connection()};
  records.fetch_heads(walked.slots);
  for (std::size_t i = 0; i < walked.slots.size(); ++i) {
    const Task task =
        task_for(job, guard.map(), client, walked.slots[i].word, records[i], is_scrub);
    if (task != Task::kNone)
      tasks.push_back({task, std::string{records[i].key()}, walked.slots[i].word.chunk().size()});
  }
  return walked.slots.size();
}

void Repairer::walk(Job& job, bool is_scrub) {
  Tasks tasks;
  for (Position position; !position.is_over; tasks.clear()) {
    if (is_scrub && router_.routes().map().version != job.version) return;
    const Time started = Clock::now();
    const std::size_t seen = find_tasks(job, is_scrub, position, tasks);
    const Duration walked = Clock::now() - started;
    sched::Scheduler& scheduler = router_.scheduler();
    parallel_for(scheduler, scheduler.current().inherited, tasks.size(),
                 [&](std::size_t i) { carry_out(job, tasks[i]); });
    keys_repaired_ += tasks.size();
    const bool found_little = tasks.size() * 16 <= seen;
    const Duration longest_rest = router_.routes().map().lease() / 64;
    sleep_for(is_scrub && found_little ? std::min(100 * walked, longest_rest) : Duration{});
  }
}

}  // namespace pippin::kv::cluster
