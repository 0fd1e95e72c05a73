#include "kv/cluster/member/agent.h"

#include <pippin/sched/sync.h>

#include "base/scope_guard.h"
#include "base/text.h"
#include "etcd/membership.h"
#include "kv/cluster/client/prober.h"
#include "kv/cluster/map/plan.h"
#include "kv/cluster/member/capacity_monitor.h"
#include "kv/cluster/member/checkpoints.h"
#include "kv/cluster/member/departure.h"
#include "kv/cluster/member/repairer.h"
#include "rdma/open/scoped_connection.h"
#include "runtime/log.h"

namespace pippin::kv::cluster {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kUsualCopies = 2;
constexpr std::chrono::milliseconds kUsualLease = 3s;

Map find_or_create_map(EtcdClient& etcd_client, const AgentOptions& options) {
  std::optional<Map> map;
  const auto try_once = [&] {
    // Reading the statuses too makes this fail if the members run an incompatible release.
    const ClusterState state = ClusterState::read(etcd_client);
    map = state.map;
    if (map) return;
    state.propose(
        etcd_client,
        {.id = random_word() | 1,
         .copies = options.copies.value_or(kUsualCopies),
         .lease_ms = static_cast<std::uint32_t>(options.lease.value_or(kUsualLease) / 1ms),
         .partitions = std::vector<Partition>(options.partitions)});
  };
  while (!map) etcd::persist(options.fabric.timeout, try_once);
  if (options.copies.value_or(map->copies) != map->copies ||
      options.lease.value_or(map->lease()) != map->lease()) {
    fail(Errc::kInvalidArgument,
         "the cluster was founded with --copies {} --lease {}s; give the same, or neither",
         map->copies, map->lease() / 1s);
  }
  return std::move(*map);
}

/// Binds the node's memory to the cluster, and returns the node's initial member status.
MemberStatus bind_to_cluster(const AgentOptions& options, const Map& map) {
  const rdma::ScopedConnection connection{options.url, options.fabric};
  const Root root{*connection};
  const std::uint64_t former = rdma::compare_and_swap(*connection, root.cluster(), 0, map.id);
  if (former != 0 && former != map.id) report_other_cluster(options);

  // After a restart, the node grants no lease until its earlier leases have lapsed. Joining before
  // then would make clients wait too.
  const rdma::NodeRequest probe{.kind = rdma::NodeRequest::Kind::kLease,
                                .size = static_cast<std::uint64_t>(Duration{map.lease()}.count()),
                                .map_version = map.version};
  while (former != 0 &&
         connection->ask(probe).found == static_cast<std::uint64_t>(rdma::LeaseVerdict::kWaiting))
    sleep_for(map.lease() / 32);
  connection->ask({.kind = rdma::NodeRequest::Kind::kLease});
  return {.instance = connection->membership().node_instance,
          .url = options.url,
          .memory = connection->membership().region_size,
          .folder = options.folder};
}

class Agent final : public runtime::Service, private etcd::Membership::Participant {
 public:
  explicit Agent(const AgentOptions& options)
      : options_{options},
        etcd_{EtcdClient::open(options.cluster, options.fabric)},
        map_cache_{
            std::make_shared<MapCache>(options.cluster, find_or_create_map(*etcd_, options))},
        lease_time_{map_cache_->latest()->lease()},
        self_{bind_to_cluster(options, *map_cache_->latest())} {
    if (!options.saves_memory()) return;
    checkpoints_.emplace(options, *etcd_, self_, router_of_);
  }

  void run(const Event& is_to_leave, FunctionRef<void()> on_joined) {
    FiberGroup fibers{OnFailure::kCancelOthers};
    fibers.spawn([this] { membership_.run(*this); });
    fibers.spawn({.name = "cluster repairer"}, [this] { repeat_forever([this] { repair(); }); });
    fibers.spawn({.name = "cluster prober"}, [this] { repeat_forever([this] { probe(); }); });
    fibers.spawn({.name = "cluster capacity"},
                 [this] { repeat_forever([this] { watch_room(); }); });
    if (checkpoints_)
      fibers.spawn({.name = "cluster checkpoint"},
                   [this] { repeat_forever([this] { checkpoint(); }); });
    fibers.spawn([&] {
      while (!is_member()) new_map_.wait_cancellably();
      on_joined();
    });
    fibers.spawn({.name = "cluster departure"}, [&] {
      is_to_leave.wait();
      is_leaving_ = true;
      depart(*etcd_, options_, self_.instance, membership_.registration().granted());
      fibers.cancel();
    });
    fibers.join();
  }

  /// Revokes the lease, so that the other members learn of the stop at once. It then waits briefly,
  /// so that the node keeps answering until clients have switched to the new map.
  void stop() noexcept override {
    const Shield shield;
    for (const auto& [name, store] : stores_) runtime::Core::here().stop(store.router);
    stores_.clear();
    const bool had_company = map_cache_->latest()->members.size() > (is_member() ? 1 : 0);
    if (membership_.registration().withdraw() && had_company) sleep_for(lease_time_ / 8);
  }

  void report(runtime::Metrics& metrics) const override {
    const std::shared_ptr<const Map> map = map_cache_->latest();
    const Load load = Load::of(*map, self_.instance);
    const runtime::Metrics::Name held{"pippin_cluster_partitions", "Those that this node has."};
    metrics.gauge(held, load.primaries, {{"role", "primary"}});
    metrics.gauge(held, load.copies - load.primaries, {{"role", "follower"}});
    metrics.gauge(held, load.learning, {{"role", "learner"}});
    metrics.gauge({"pippin_cluster_short_partitions", "Those of all nodes that lack a copy."},
                  std::ranges::count_if(map->partitions, [&](const Partition& partition) {
                    return partition.copies.size() < map->copies || !map->is_served(partition);
                  }));
    metrics.gauge({"pippin_cluster_epoch", "The latest map that this node knows."}, map->version);
    std::uint64_t repaired = 0;
    for (const auto& [name, store] : stores_) repaired += store.repairer.keys_repaired();
    metrics.counter({"pippin_cluster_mended_keys_total", "Keys copied, checked or removed."},
                    repaired);
    if (checkpoints_) checkpoints_->report(metrics);
    // An operator, or Kubernetes, takes readiness as permission to stop the next member. So the
    // node is not ready while stopping another member could lose data.
    if (is_leaving_) metrics.report_not_ready("it is leaving the cluster");
    if (!is_member()) metrics.report_not_ready("the cluster does not count this node as up");
    if (!membership_.is_current())
      metrics.report_not_ready("the map is changing, or etcd does not answer");
    if (Health::of(*map).state() != "healthy")
      metrics.report_not_ready("some partitions lack a copy, or are being copied");
  }

 private:
  struct OfStore {
    OfStore(Router& own, Instance node) : router{own}, repairer{own, node} {
      own.routes().is_of_a_member = true;
    }

    Router& router;
    Repairer repairer;
  };

  bool is_member() const { return map_cache_->latest()->is_up(self_.instance); }

  void repeat_forever(FunctionRef<void()> step) const {
    etcd::repeat_forever(lease_time_ / 32, options_.logs, step);
  }

  std::string status() const override {
    MemberStatus status = self_;
    if (options_.outage && !options_.outage->empty()) status.unreachable.push_back(self_.instance);
    return status.to_bytes();
  }

  std::optional<std::string> rival_in(std::string_view status) const override {
    if (MemberStatus::parse(status).instance == self_.instance) return std::nullopt;
    return fmt::format("another memory node has joined as {}; give each its own --advertise",
                       self_.url);
  }

  etcd::Membership::Plan plan(const EtcdClient::Snapshot& keys, bool awaits_others) override {
    const auto state = std::make_shared<const ClusterState>(ClusterState::of(keys));
    if (!state->map || state->map->id != map_cache_->latest()->id)
      fail(Errc::kUnavailable,
           "etcd has lost the cluster's map; dump the stores while clients run");
    const Map& map = *state->map;
    note(map);
    state_ = state;

    Map next = state->plan();
    if (next == map) {
      note_exclusion(state->status_of(self_.instance) != nullptr && !map.is_up(self_.instance));
      return {};
    }
    const bool drops_any = std::ranges::any_of(map.members, [&](const Member& member) {
      return member.is_up &&
             std::ranges::count(state->present, member.url, &MemberStatus::url) == 0;
    });
    ++next.version;
    return {next.to_bytes(), drops_any && awaits_others};
  }

  void note_exclusion(bool is_excluded) {
    if (std::exchange(is_excluded_, is_excluded) == is_excluded || !is_excluded || !options_.logs)
      return;
    runtime::log(
        "the cluster goes on without this node, because its peers or its clients cannot reach it "
        "at {}",
        self_.url);
  }

  void probe() {
    sleep_for(lease_time_ / 3);
    if (stores_.empty() || !state_) return;
    const RoutingTable& routes = stores_.begin()->second.router.routes();
    prober_.probe(routes, *etcd_);
    self_.unreachable = prober_.unreachable();
    std::erase(self_.unreachable, self_.instance);

    const std::shared_ptr<const ClusterState> state = state_;
    const auto complains = [&](const auto& voter) {
      return std::ranges::count(voter.unreachable, self_.instance) != 0;
    };
    if (std::ranges::none_of(state->complaints, complains)) return self_.clients.reset();
    const rdma::ScopedConnection connection{options_.url, options_.fabric};
    const std::uint64_t processes =
        connection->ask({.kind = rdma::NodeRequest::Kind::kCountLeases}).found;
    const auto members =
        static_cast<std::uint64_t>(std::ranges::count_if(state->present, std::not_fn(complains)));
    self_.clients = static_cast<std::uint32_t>(processes - std::min(members, processes));
  }

  void watch_room() {
    sleep_for(lease_time_ / 64);
    if (stores_.empty()) return;
    const RoutingTable::Peers peers = stores_.begin()->second.router.routes().peers();
    const auto own = std::ranges::find(peers, self_.instance, &Peer::instance);
    const ClientRef client{own != peers.end() ? (*own)->client() : nullptr};
    if (!client) return;
    const std::uint32_t most = room_.look(*map_cache_->latest(), self_, *client);
    if (std::exchange(self_.most_partitions, most) > most && options_.logs)
      runtime::log(
          "this node is nearly full, and stops learning once it has {} partitions; add memory to "
          "the cluster",
          most);
  }

  void checkpoint() {
    sleep_for(lease_time_ / 32);
    if (const std::shared_ptr<const ClusterState> state = state_) checkpoints_.value().step(*state);
  }

  void note(const Map& map) {
    if (options_.logs && map.version > map_cache_->version()) {
      const Load load = Load::of(map, self_.instance);
      runtime::log("epoch {}: {} of {} nodes are up; this one has {} partitions, and learns {}",
                   map.version, std::ranges::count(map.members, true, &Member::is_up),
                   map.members.size(), load.copies, load.learning);
      if (const std::string advice = advice_on_rollback(map); !advice.empty())
        runtime::log("{}", advice);
    }
    map_cache_->publish(map);
    new_map_.wake_all();
  }

  void repair() {
    const std::shared_ptr<const Map> map = map_cache_->latest();
    if (!map->is_up(self_.instance) || !membership_.registration().is_published())
      return sleep_for(lease_time_ / 64);
    runtime::Core& core = runtime::Core::here();
    for (const StoreEntry& entry : map->stores) {
      if (stores_.contains(entry.name)) continue;
      const Options options{
          .name = entry.name, .sync = "optimistic", .cache_bytes = kMiB, .fabric = options_.fabric};
      stores_.try_emplace(entry.name, core.start<Router>(core, map_cache_, options),
                          self_.instance);
    }
    if (self_.repaired != map->version || !self_.unrepaired.empty()) {
      repair_all_stores(*map);
    } else {
      for (auto& [name, store] : stores_) store.repairer.scrub(map->version);
    }
    const Time next_scrub = Clock::now() + lease_time_ / 3;
    while (map_cache_->version() == map->version && Clock::now() < next_scrub)
      new_map_.wait_cancellably(next_scrub);
  }

  void repair_all_stores(const Map& map) {
    Repairer::Job job{map.version};
    for (std::size_t number = 0; number < map.partitions.size(); ++number) {
      const Partition& partition = map.partitions[number];
      // Once this member has reported a partition as loaded, clients may write to it at any time.
      // Emptying and loading it again would lose those writes.
      const bool is_loaded =
          self_.repaired >= partition.emptied && std::ranges::count(self_.unrepaired, number) == 0;
      if (partition.checkpoint != 0 && partition.is_led_by(self_.instance) && !is_loaded)
        job.to_empty.insert(number);
    }
    for (auto& [name, store] : stores_) store.repairer.repair(job);
    if (!job.to_empty.empty())
      load_partitions(options_, self_.instance, router_of_, map, job.to_empty);
    self_.repaired = map.version;
    self_.unrepaired.assign(job.failed.begin(), job.failed.end());
    if (job.failed.empty() || map_cache_->version() != map.version) return;
    fail(Errc::kUnavailable, "{} could not be copied, and will be tried again: {}",
         counted(job.failed.size(), "partition"), job.why_failed);
  }

  const AgentOptions& options_;
  std::unique_ptr<EtcdClient> etcd_;
  std::shared_ptr<MapCache> map_cache_;
  Duration lease_time_;
  MemberStatus self_;
  bool is_leaving_ = false;
  etcd::Membership membership_{*etcd_,
                               {"cluster", std::string{kMapKey}, std::string{kNodesPrefix},
                                self_.url, lease_time_, options_.logs}};
  sched::WaitList new_map_{sched::Scheduler::here()};
  std::map<std::string, OfStore> stores_;
  std::shared_ptr<const ClusterState> state_;  // The latest state that the reconciler has read.
  RouterOf router_of_ = [this](const std::string& name) {
    const auto store = stores_.find(name);
    return store != stores_.end() ? &store->second.router : nullptr;
  };
  bool is_excluded_ = false;
  Prober prober_{options_.fabric};
  CapacityMonitor room_;
  std::optional<Checkpoints> checkpoints_;
};

}  // namespace

void report_other_cluster(const AgentOptions& options) {
  fail(Errc::kInvalidArgument,
       "the node's --data-dir is from another cluster than {}, or etcd has lost its data; give "
       "the right --cluster, or another --data-dir; pippin kv restore can read this one's "
       "checkpoints",
       options.cluster.to_string());
}

void run_agent(const AgentOptions& options, const Event& is_to_leave,
               FunctionRef<void()> on_joined) {
  runtime::Core& core = runtime::Core::here();
  auto& agent = core.start<Agent>(options);
  const ScopeGuard stop{[&] { core.stop(agent); }};
  agent.run(is_to_leave, on_joined);
}

}  // namespace pippin::kv::cluster
