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

Map find_or_found(Agreement& agreement, const AgentOptions& options) {
  std::optional<Map> map;
  const auto try_once = [&] {
    const View view = View::read(agreement);  // It refuses the members of another release.
    map = view.map;
    if (map) return;
    view.propose(agreement,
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

/// Binds the node's memory to the cluster, and returns what the node is to say of itself.
Presence enrol(const AgentOptions& options, const Map& map) {
  const rdma::ScopedConnection connection{options.url, options.fabric};
  const Root root{*connection};
  const std::uint64_t former = rdma::compare_and_swap(*connection, root.cluster(), 0, map.id);
  if (former != 0 && former != map.id) report_other_cluster(options);

  // After a restart the node waits out its former leases, and nobody should wait with it.
  const rdma::NodeRequest probe{.kind = rdma::NodeRequest::Kind::kLease,
                                .size = static_cast<std::uint64_t>(Duration{map.lease()}.count()),
                                .epoch = map.epoch};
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
        agreement_{Agreement::open(options.cluster, options.fabric)},
        feed_{std::make_shared<Feed>(find_or_found(*agreement_, options))},
        lease_time_{feed_->latest()->lease()},
        self_{enrol(options, *feed_->latest())} {
    if (!options.saves_memory()) return;
    checkpoints_.emplace(options, *agreement_, self_, router_of_);
  }

  void run(const Event& is_to_leave, FunctionRef<void()> on_joined) {
    FiberGroup fibers{OnFailure::kCancelOthers};
    fibers.spawn([this] { membership_.run(*this); });
    fibers.spawn({.name = "cluster mender"}, [this] { keep_at([this] { mend(); }); });
    fibers.spawn({.name = "cluster prober"}, [this] { keep_at([this] { probe(); }); });
    fibers.spawn({.name = "cluster room"}, [this] { keep_at([this] { watch_room(); }); });
    if (checkpoints_)
      fibers.spawn({.name = "cluster checkpoint"}, [this] { keep_at([this] { checkpoint(); }); });
    fibers.spawn([&] {
      while (!is_member()) new_map_.wait_cancellably();
      on_joined();
    });
    fibers.spawn({.name = "cluster departure"}, [&] {
      is_to_leave.wait();
      is_leaving_ = true;
      depart(*agreement_, options_, self_.instance, membership_.registration().granted());
      fibers.cancel();
    });
    fibers.join();
  }

  /// The others hear at once, and the node answers until their clients have turned away.
  void stop() noexcept override {
    const Shield shield;
    for (const auto& [name, store] : stores_) runtime::Core::here().stop(store.router);
    stores_.clear();
    const bool had_company = feed_->latest()->members.size() > (is_member() ? 1 : 0);
    if (membership_.registration().withdraw() && had_company) sleep_for(lease_time_ / 8);
  }

  void report(runtime::Metrics& metrics) const override {
    const std::shared_ptr<const Map> map = feed_->latest();
    const Load load = Load::of(*map, self_.instance);
    const runtime::Metrics::Name held{"pippin_cluster_partitions", "Those that this node has."};
    metrics.gauge(held, load.primaries, {{"role", "primary"}});
    metrics.gauge(held, load.copies - load.primaries, {{"role", "follower"}});
    metrics.gauge(held, load.learning, {{"role", "learner"}});
    metrics.gauge({"pippin_cluster_short_partitions", "Those of all nodes that lack a copy."},
                  std::ranges::count_if(map->partitions, [&](const Partition& partition) {
                    return partition.copies.size() < map->copies || !map->is_served(partition);
                  }));
    metrics.gauge({"pippin_cluster_epoch", "The latest map that this node knows."}, map->epoch);
    std::uint64_t tended = 0;
    for (const auto& [name, store] : stores_) tended += store.mender.keys_tended();
    metrics.counter({"pippin_cluster_mended_keys_total", "Keys copied, checked or removed."},
                    tended);
    if (checkpoints_) checkpoints_->report(metrics);
    // An operator, or Kubernetes, takes readiness as leave to stop the next member.
    if (is_leaving_) metrics.hinder("it is leaving the cluster");
    if (!is_member()) metrics.hinder("the cluster does not count this node as up");
    if (!membership_.is_current()) metrics.hinder("the map is changing, or etcd does not answer");
    if (Health::of(*map).state() != "healthy")
      metrics.hinder("some partitions lack a copy, or are being copied");
  }

 private:
  struct OfStore {
    OfStore(Router& own, Instance node) : router{own}, mender{own, node} {
      own.routes().is_of_a_member = true;
    }

    Router& router;
    Mender mender;
  };

  bool is_member() const { return feed_->latest()->is_up(self_.instance); }

  void keep_at(FunctionRef<void()> step) const {
    etcd::keep_at(lease_time_ / 32, options_.logs, step);
  }

  std::string status() const override { return self_.to_bytes(); }

  std::optional<std::string> rival_in(std::string_view status) const override {
    if (Presence::parse(status).instance == self_.instance) return std::nullopt;
    return fmt::format("another memory node has joined as {}; give each its own --advertise",
                       self_.url);
  }

  etcd::Membership::Plan plan(const Agreement::Snapshot& keys, bool awaits_others) override {
    const auto view = std::make_shared<const View>(View::of(keys));
    if (!view->map || view->map->id != feed_->latest()->id)
      fail(Errc::kUnavailable,
           "etcd has lost the cluster's map; dump the stores while clients run");
    const Map& map = *view->map;
    note(map);
    view_ = view;

    Map next = view->plan();
    if (next == map) {
      note_exclusion(view->presence_of(self_.instance) != nullptr && !map.is_up(self_.instance));
      return {};
    }
    const bool drops_any = std::ranges::any_of(map.members, [&](const Member& member) {
      return member.is_up && std::ranges::count(view->present, member.url, &Presence::url) == 0;
    });
    ++next.epoch;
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
    if (stores_.empty() || !view_) return;
    const Routes& routes = stores_.begin()->second.router.routes();
    prober_.probe(routes, *agreement_);
    self_.unreachable = prober_.unreachable();
    std::erase(self_.unreachable, self_.instance);

    const std::shared_ptr<const View> view = view_;
    const auto complains = [&](const auto& voter) {
      return std::ranges::count(voter.unreachable, self_.instance) != 0;
    };
    if (std::ranges::none_of(view->complaints, complains)) return self_.clients.reset();
    const rdma::ScopedConnection connection{options_.url, options_.fabric};
    const std::uint64_t processes =
        connection->ask({.kind = rdma::NodeRequest::Kind::kCountLeases}).found;
    const auto members =
        static_cast<std::uint64_t>(std::ranges::count_if(view->present, std::not_fn(complains)));
    self_.clients = static_cast<std::uint32_t>(processes - std::min(members, processes));
  }

  void watch_room() {
    sleep_for(lease_time_ / 64);
    if (stores_.empty()) return;
    const Routes::Peers peers = stores_.begin()->second.router.routes().peers();
    const auto own = std::ranges::find(peers, self_.instance, &Peer::instance);
    const ClientRef client{own != peers.end() ? (*own)->client() : nullptr};
    if (!client) return;
    const std::uint32_t most = room_.look(*feed_->latest(), self_, *client);
    if (std::exchange(self_.most_partitions, most) > most && options_.logs)
      runtime::log(
          "this node is nearly full, and stops learning once it has {} partitions; add memory to "
          "the cluster",
          most);
  }

  void checkpoint() {
    sleep_for(lease_time_ / 32);
    if (const std::shared_ptr<const View> view = view_) checkpoints_.value().step(*view);
  }

  void note(const Map& map) {
    if (options_.logs && map.epoch > feed_->epoch()) {
      const Load load = Load::of(map, self_.instance);
      runtime::log("epoch {}: {} of {} nodes are up; this one has {} partitions, and learns {}",
                   map.epoch, std::ranges::count(map.members, true, &Member::is_up),
                   map.members.size(), load.copies, load.learning);
    }
    feed_->publish(map);
    new_map_.wake_all();
  }

  void mend() {
    const std::shared_ptr<const Map> map = feed_->latest();
    if (!map->is_up(self_.instance) || !membership_.registration().is_published())
      return sleep_for(lease_time_ / 64);
    runtime::Core& core = runtime::Core::here();
    for (const StoreEntry& entry : map->stores) {
      if (stores_.contains(entry.name)) continue;
      const Options options{
          .name = entry.name, .sync = "optimistic", .cache_bytes = kMiB, .fabric = options_.fabric};
      stores_.try_emplace(entry.name, core.start<Router>(core, feed_, options), self_.instance);
    }
    if (self_.mended != map->epoch || !self_.unmended.empty()) {
      mend_all_stores(*map);
    } else {
      for (auto& [name, store] : stores_) store.mender.patrol(map->epoch);
    }
    const Time next_patrol = Clock::now() + lease_time_ / 3;
    while (feed_->epoch() == map->epoch && Clock::now() < next_patrol)
      new_map_.wait_cancellably(next_patrol);
  }

  void mend_all_stores(const Map& map) {
    Mender::Job job{map.epoch};
    for (std::size_t number = 0; number < map.partitions.size(); ++number) {
      const Partition& partition = map.partitions[number];
      // Once it has reported a partition as loaded, that may be served at any time.
      const bool is_loaded =
          self_.mended >= partition.emptied && std::ranges::count(self_.unmended, number) == 0;
      if (partition.checkpoint != 0 && partition.is_led_by(self_.instance) && !is_loaded)
        job.to_empty.insert(number);
    }
    for (auto& [name, store] : stores_) store.mender.mend(job);
    if (!job.to_empty.empty())
      load_partitions(options_, self_.instance, router_of_, map, job.to_empty);
    self_.mended = map.epoch;
    self_.unmended.assign(job.failed.begin(), job.failed.end());
    if (job.failed.empty() || feed_->epoch() != map.epoch) return;
    fail(Errc::kUnavailable, "{} could not be copied, and will be tried again: {}",
         counted(job.failed.size(), "partition"), job.why_failed);
  }

  const AgentOptions& options_;
  std::unique_ptr<Agreement> agreement_;
  std::shared_ptr<Feed> feed_;
  Duration lease_time_;
  Presence self_;
  bool is_leaving_ = false;
  etcd::Membership membership_{*agreement_,
                               {"cluster", std::string{kMapKey}, std::string{kNodesPrefix},
                                self_.url, lease_time_, options_.logs}};
  sched::WaitList new_map_{sched::Scheduler::here()};
  std::map<std::string, OfStore> stores_;
  std::shared_ptr<const View> view_;  // The latest that the reconciler has read.
  RouterOf router_of_ = [this](const std::string& name) {
    const auto store = stores_.find(name);
    return store != stores_.end() ? &store->second.router : nullptr;
  };
  bool is_excluded_ = false;
  Prober prober_{options_.fabric};
  RoomWatcher room_;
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
