#include "kv/cluster/member/checkpoints.h"

#include "base/fail.h"
#include "base/text.h"
#include "kv/cluster/client/replica_step.h"
#include "rdma/node/image.h"
#include "rdma/open/scoped_connection.h"
#include "runtime/log.h"

namespace pippin::kv::cluster {
namespace {

using namespace std::chrono_literals;

/// A member's progress in a checkpoint attempt. The member writes this word to its node's root,
/// where the other members read it.
struct StepWord {
  enum Step : std::uint8_t { kPrepared = 1, kGateClosed };
  static constexpr std::uint64_t kSteps = 4;

  static StepWord of(std::uint64_t attempt, std::uint64_t step) {
    return {attempt * kSteps + step};
  }
  static StepWord read(rdma::Connection& connection, const Root& root) {
    return {rdma::read_word(connection, root.checkpoint_step())};
  }

  std::uint64_t attempt() const { return bits / kSteps; }

  std::uint64_t bits;
};

}  // namespace

Checkpoints::Checkpoints(const AgentOptions& options, EtcdClient& etcd_client, MemberStatus& self,
                         RouterOf router_of)
    : options_{options},
      folder_{*options.checkpoints.folder},
      etcd_{etcd_client},
      self_{self},
      router_of_{std::move(router_of)} {
  for (const std::uint64_t id : ids_in(folder_)) {
    try {
      SnapshotReader file{folder_, file_name_of(id)};
      // Verify the whole file first: once the file is listed, the cluster may rely on it alone.
      file.check_rest();
      const SnapshotHeader& header = file.header();
      self.checkpoints.push_back({id, header.from, header.until, header.partitions});
    } catch (const Error& error) {
      if (error.code() != Errc::kCorrupt) throw;
      runtime::log("this node does without a checkpoint, which you may remove: {}", error.what());
    }
  }
}

const CheckpointFile* Checkpoints::own_file(std::uint64_t id) const {
  const auto found = std::ranges::find(self_.checkpoints, id, &CheckpointFile::id);
  return found != self_.checkpoints.end() ? &*found : nullptr;
}

void Checkpoints::step(const ClusterState& state) {
  const CheckpointRecord& record = state.checkpoint;
  remove_outdated(state);
  if (record.members.empty()) {
    if (record.complete == tried_ && tried_ != 0 && changes_when_safe_ != changes_when_tried_) {
      changes_when_safe_ = changes_when_tried_;
      safe_until_ = tried_at_;
    }
    if (is_due(state)) begin(state);
    return;
  }
  const bool is_asked = std::ranges::count(record.members, self_.instance) != 0;
  is_asked&& record.attempt > tried_ ? try_to_take_part(record) : end_if_over(state);
}

void Checkpoints::try_to_take_part(const CheckpointRecord& record) {
  tried_ = record.attempt;
  first_tried_ = std::min(first_tried_, tried_);
  tried_at_ = Clock::now();
  next_look_ = tried_at_ + options_.checkpoints.period;
  next_warning_ = tried_at_ + std::max<Duration>(options_.checkpoints.period, 10min);
  std::exception_ptr failure;
  try {
    return take_part(record);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  ++failures_;
  end(record.attempt, /*is_complete=*/false);

  // One or two failures are not worth a log line: any member that joins or leaves can fail an
  // attempt.
  if (record.failures >= 2) std::rethrow_exception(failure);
}

void Checkpoints::end_if_over(const ClusterState& state) {
  const CheckpointRecord& record = state.checkpoint;
  const auto is_gone = [&](Instance node) { return state.status_of(node) == nullptr; };
  const auto has_written = [&](Instance node) {
    return std::ranges::count(state.status_of(node)->checkpoints, record.attempt,
                              &CheckpointFile::id) != 0;
  };
  if (std::ranges::any_of(record.members, is_gone))
    return end(record.attempt, /*is_complete=*/false);
  const auto awaited = std::ranges::find_if_not(record.members, has_written);
  if (awaited == record.members.end()) return end(record.attempt, /*is_complete=*/true);
  // A slow attempt is reported but not aborted, since the next attempt would take as long.
  if (record.attempt != tried_ || Clock::now() < next_warning_) return;
  next_warning_ = Clock::now() + 10min;
  ++failures_;
  fail(Errc::kTimedOut, "the member at {} has not finished its checkpoint; check its disk",
       state.status_of(*awaited)->url);
}

void Checkpoints::remove_outdated(const ClusterState& state) {
  const CheckpointRecord& record = state.checkpoint;
  const auto is_outdated = [&](const CheckpointFile& file) {
    const bool is_under_way = file.id == record.attempt && !record.members.empty();
    const bool has_failed = file.id > record.complete &&
                            file.id <= std::min(record.attempt, tried_) &&
                            file.id >= first_tried_ && !file.is_from_shutdown() && !is_under_way;
    const bool is_superseded = file.id < record.complete && own_file(record.complete) != nullptr;
    return has_failed || (is_superseded && !lacks_partitions(state) &&
                          Health::of(state.map.value()).unavailable == 0);
  };
  for (const CheckpointFile& file : std::vector{self_.checkpoints}) {
    if (!is_outdated(file)) continue;
    std::erase(self_.checkpoints, file);
    folder_.remove(file_name_of(file.id));
  }
}

/// Whether this member is a copy of partitions that are missing from its file of the complete
/// checkpoint.
bool Checkpoints::lacks_partitions(const ClusterState& state) const {
  const CheckpointFile* const file = own_file(state.checkpoint.complete);
  const std::vector<std::uint32_t> held = partitions_held(state.map.value(), self_.instance);
  return file != nullptr ? !std::ranges::includes(file->partitions, held) : !held.empty();
}

bool Checkpoints::is_due(const ClusterState& state) {
  const Map& map = state.map.value();
  const CheckpointRecord& record = state.checkpoint;
  const Duration pause = std::min<Duration>(
      map.lease() / 8 * (1U << std::min(record.failures, 10U)), options_.checkpoints.period);
  // Take no checkpoint while partitions are unavailable. They would have to be restored from an
  // older checkpoint, which would be inconsistent with the new one.
  const Health health = Health::of(map);
  if (map.stores.empty() || !map.is_up(self_.instance) || Clock::now() < tried_at_ + pause ||
      health.unavailable != 0)
    return false;
  // After partitions have moved here, or after a restart, take a checkpoint without waiting for the
  // period.
  const auto is_from_later_shutdown = [&](const CheckpointFile& file) {
    return file.is_from_shutdown() && file.id > record.complete;
  };
  if (health.moving == 0 &&
      (lacks_partitions(state) || std::ranges::any_of(self_.checkpoints, is_from_later_shutdown)))
    return true;
  if (Clock::now() < next_look_ && record.failures == 0) return false;
  const Time now = Clock::now();
  const rdma::ScopedConnection connection{options_.url, options_.fabric};
  const bool has_changed = changes_when_safe_ != mark_changes(*connection, Root{*connection});
  if (has_changed || record.failures != 0) return true;
  safe_until_ = now;
  next_look_ = now + options_.checkpoints.period;
  return false;
}

void Checkpoints::begin(const ClusterState& state) {
  CheckpointRecord record = state.checkpoint;
  // The id comes from the clock, so that ids are not reused after etcd has been restored from a
  // backup.
  record.attempt =
      std::max(record.attempt, StoreClock{sched::Scheduler::here()}.now_ms()) / 2 * 2 + 2;
  for (const Member& member : state.map.value().members) {
    if (member.is_up && member.folder != 0) record.members.push_back(member.instance);
  }
  etcd_.swap(kCheckpointKey, state.checkpoint_changed, record.to_bytes(), {});
}

void Checkpoints::take_part(const CheckpointRecord& record) {
  const auto read_map = [&] {
    return ClusterState::of_cluster(etcd_, options_.cluster, kMapKey).map.value();
  };
  const rdma::ScopedConnection connection{options_.url, options_.fabric};
  const auto client = std::make_unique<HeapClient>(*connection);
  // This member may have joined the attempt before a restart. The attempt's moment has then passed,
  // and a second snapshot would be inconsistent with those of the other members.
  if (own_file(record.attempt) != nullptr) return;
  if (StepWord::read(*connection, client->root()).attempt() == record.attempt)
    throw Snapshot::Aborted{};
  SnapshotWriter file{folder_, file_name_of(record.attempt)};
  changes_when_tried_ = mark_changes(*connection, client->root());
  Snapshot snapshot{*client, record.failures};
  const Map map = read_map();
  await_others(*client, map, record, StepWord::kPrepared, 2 * map.lease());
  snapshot.close_gate();
  await_others(*client, map, record, StepWord::kGateClosed, snapshot.gate_timeout());
  snapshot.open_gate();
  const auto is_left_out = [&](const Member& member) {
    return member.folder != 0 && std::ranges::count(record.members, member.instance) == 0 &&
           Load::of(map, member.instance).copies != 0;
  };
  if (Health::of(map).unavailable != 0 || std::ranges::any_of(map.members, is_left_out) ||
      read_map().partitions != map.partitions)
    throw Snapshot::Aborted{};
  const CheckpointFile written{record.attempt, snapshot.moment(), snapshot.moment(),
                               partitions_held(map, self_.instance)};
  write_partitions(*client, snapshot, map, written, file);
  self_.checkpoints.push_back(written);
}

/// A barrier: writes to this member's node that it has reached `step`, and waits until the other
/// members' nodes show the same.
void Checkpoints::await_others(HeapClient& own, const Map& map, const CheckpointRecord& record,
                               std::uint64_t step, Duration longest) const {
  const sched::PriorityBoost priority_boost{own.connection().scheduler()};
  const std::uint64_t reached = StepWord::of(record.attempt, step).bits;
  {
    rdma::Batch batch{own.connection()};
    batch.write(own.root().checkpoint_step(), bytes_of(reached));
    batch.wait_until_visible();
  }
  const auto has_reached = [&](Instance node) {
    Router* const router = router_of_(map.stores.at(0).name);
    const RoutingTable::Peers peers =
        router != nullptr ? router->routes().peers() : RoutingTable::Peers{};
    const auto peer = std::ranges::find(peers, node, &Peer::instance);
    const ClientRef client{peer != peers.end() ? (*peer)->client() : nullptr};
    if (!client) return false;
    const StepWord found = StepWord::read(client->connection(), client->heap().root());
    return found.attempt() == record.attempt && found.bits >= reached;
  };
  const Time deadline = Clock::now() + longest;
  for (const Instance node : record.members) {
    while (node != self_.instance && !has_reached(node)) {
      if (Clock::now() >= deadline)
        fail(Errc::kTimedOut,
             "a checkpoint was given up, because another member has not taken part in time; see "
             "its log");
      sleep_for(250us);
    }
  }
}

void Checkpoints::end(std::uint64_t attempt, bool is_complete) {
  for (bool is_done = false; !is_done;) {
    const ClusterState state = ClusterState::read(etcd_, kCheckpointKey);
    const CheckpointRecord& record = state.checkpoint;
    const CheckpointRecord next{is_complete ? attempt : record.complete,
                                attempt,
                                {},
                                is_complete ? 0 : record.failures + 1};
    is_done = record.attempt != attempt || record.members.empty() ||
              etcd_.swap(kCheckpointKey, state.checkpoint_changed, next.to_bytes(), {});
  }
}

void Checkpoints::report(runtime::Metrics& metrics) const {
  report_checkpoints(metrics, "cluster", safe_until_, failures_);
}

}  // namespace pippin::kv::cluster
