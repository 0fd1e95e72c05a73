#include "kv/cluster/agent.h"

#include <pippin/sched/sync.h>

#include "kv/cluster/departure.h"
#include "kv/cluster/mender.h"
#include "kv/cluster/plan.h"
#include "rdma/etcd/registration.h"
#include "runtime/log.h"

namespace pippin::kv::cluster {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kUsualCopies = 2;
constexpr std::chrono::milliseconds kUsualLease = 3s;

Map find_or_found(Agreement& agreement, const AgentOptions& options) {
  std::optional<Map> map;
  const auto try_once = [&] {
    const View view = View::read(agreement, kMapKey);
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

/// Binds the node's memory to the cluster, and returns the node's instance.
Instance enrol(const AgentOptions& options, const Map& map) {
  runtime::Core& core = runtime::Core::here();
  const auto stop = [&core](rdma::Connection* own) { core.stop(*own); };
  const std::unique_ptr<rdma::Connection, decltype(stop)> connection{
      &core.start<rdma::Connection>(
          core, rdma::open_fabric(rdma::Url::parse(options.url), options.fabric, 0),
          options.fabric),
      stop};
  const Root root{*connection};
  const std::uint64_t former = rdma::compare_and_swap(*connection, root.cluster(), 0, map.id);
  // Versions travel with their records, so each node must count from a place of its own.
  if (former == 0) rdma::fetch_and_add(*connection, root.next_version(), random_word() >> 13);
  if (former != 0 && former != map.id) {
    fail(Errc::kInvalidArgument,
         "the node's --data-dir is from another cluster than {}, or etcd has lost its data; give "
         "the right --cluster, or an empty --data-dir",
         options.cluster.to_string());
  }
  // After a restart the node waits out its former leases, and nobody should wait with it.
  const rdma::NodeRequest probe{.kind = rdma::NodeRequest::Kind::kLease,
                                .size = static_cast<std::uint64_t>(Duration{map.lease()}.count()),
                                .epoch = map.epoch};
  while (former != 0 &&
         connection->ask(probe).found == static_cast<std::uint64_t>(rdma::LeaseVerdict::kWaiting))
    sleep_for(map.lease() / 32);
  connection->ask({.kind = rdma::NodeRequest::Kind::kLease});
  return connection->membership().node_instance;
}

class Agent final : public runtime::Service {
 public:
  explicit Agent(const AgentOptions& options)
      : options_{options},
        agreement_{Agreement::open(options.cluster, options.fabric)},
        feed_{std::make_shared<Feed>(find_or_found(*agreement_, options))},
        lease_time_{feed_->latest()->lease()},
        self_{enrol(options, *feed_->latest()), options.url} {}

  void run(const Event& is_to_leave, FunctionRef<void()> on_joined) {
    FiberGroup fibers{OnFailure::kCancelOthers};
    fibers.spawn({.name = "cluster lease"}, [this] { keep_at([this] { stay_present(); }); });
    fibers.spawn({.name = "cluster steward"}, [this] { keep_at([this] { steward(); }); });
    fibers.spawn({.name = "cluster mender"}, [this] { keep_at([this] { mend(); }); });
    fibers.spawn([&] {
      while (!is_member()) sleep_for(lease_time_ / 256);
      on_joined();
    });
    fibers.spawn({.name = "cluster departure"}, [&] {
      is_to_leave.wait();
      is_leaving_ = true;
      depart(*agreement_, options_, self_.instance, registration_.granted());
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
    if (registration_.withdraw() && had_company) sleep_for(lease_time_ / 8);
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
    // An operator, or Kubernetes, takes readiness as leave to stop the next member.
    if (is_leaving_) metrics.hinder("it is leaving the cluster");
    if (!is_member()) metrics.hinder("the cluster does not count this node as up");
    if (!is_map_current_) metrics.hinder("the map is changing, or etcd does not answer");
    if (Health::of(*map).state() != "healthy")
      metrics.hinder("some partitions lack a copy, or are being copied");
  }

 private:
  struct OfStore {
    OfStore(Router& own, Instance node) : router{own}, mender{own, node} {
      own.routes().decides_readiness = false;  // A member is of use whatever the others do.
    }

    Router& router;
    Mender mender;
  };

  bool is_member() const { return feed_->latest()->is_up(self_.instance); }

  void keep_at(FunctionRef<void()> step) const {
    etcd::keep_at(lease_time_ / 32, options_.logs, step);
  }

  void stay_present() {
    if (!registration_.keep([this] { return self_.to_bytes(); }) && options_.logs)
      runtime::log("this node's lease has lapsed; it joins the cluster again");
  }

  /// Every node comes to the same plan, so they wait in line, and mostly the first one acts.
  void steward() {
    const bool was_published = registration_.is_published();
    is_map_current_ = false;
    const View view = View::read(*agreement_);
    if (!view.map || view.map->id != feed_->latest()->id)
      fail(Errc::kUnavailable,
           "etcd has lost the cluster's map; dump the stores while clients run");
    note(*view.map);
    const auto own = std::ranges::find(view.present, self_.url, &Presence::url);
    if (was_published && own != view.present.end() && own->instance != self_.instance) {
      fail(Errc::kMisuse, "another memory node has joined as {}; give each its own --advertise",
           self_.url);
    }
    const bool is_present = own != view.present.end();
    if (is_present) registration_.note(own->to_bytes());
    const Map next = plan(*view.map, view.present);
    // One that is absent would give up its own copies, perhaps for those of a node that has died.
    if (next == *view.map || !is_present) {
      is_map_current_ = is_present && own->instance == self_.instance;
      return agreement_->await_change("", view.mark, lease_time_ / 3);
    }
    // After a restart of all nodes, the first to be back gives the others a lease's time.
    const bool drops_any = std::ranges::any_of(view.map->members, [&](const Member& member) {
      return member.is_up && std::ranges::count(view.present, member.url, &Presence::url) == 0;
    });
    if (drops_any && Clock::now() < started_ + registration_.granted())
      return sleep_for(lease_time_ / 32);
    const auto place = std::min<std::ptrdiff_t>(own - view.present.begin(), 8);
    sleep_for(lease_time_ / 32 * place);
    view.propose(*agreement_, next);
  }

  void note(const Map& map) {
    if (options_.logs && map.epoch > feed_->epoch()) {
      const Load load = Load::of(map, self_.instance);
      runtime::log("epoch {}: {} of {} nodes are up; this one has {} partitions, and learns {}",
                   map.epoch, std::ranges::count(map.members, true, &Member::is_up),
                   map.members.size(), load.copies, load.learning);
    }
    feed_->publish(map);
  }

  void mend() {
    const std::shared_ptr<const Map> map = feed_->latest();
    if (!map->is_up(self_.instance)) return sleep_for(lease_time_ / 64);
    runtime::Core& core = runtime::Core::here();
    for (const StoreEntry& entry : map->stores) {
      if (stores_.contains(entry.name)) continue;
      const Options options{
          .name = entry.name, .sync = "optimistic", .cache_bytes = kMiB, .fabric = options_.fabric};
      stores_.try_emplace(entry.name, core.start<Router>(core, feed_, options), self_.instance);
    }
    for (auto& [name, store] : stores_) {
      if (self_.mended == map->epoch) {
        store.mender.patrol(map->epoch);
      } else if (!store.mender.mend(map->epoch)) {
        return;
      }
    }
    self_.mended = map->epoch;
    const Time next_patrol = Clock::now() + lease_time_ / 3;
    while (feed_->epoch() == map->epoch && Clock::now() < next_patrol) sleep_for(lease_time_ / 64);
  }

  const AgentOptions& options_;
  std::unique_ptr<Agreement> agreement_;
  std::shared_ptr<Feed> feed_;
  Duration lease_time_;
  Presence self_;
  bool is_leaving_ = false;
  bool is_map_current_ = false;  // This node is present, and planning would change nothing.
  Time started_ = Clock::now();
  etcd::Registration registration_{*agreement_, presence_key(self_.url), lease_time_};
  std::map<std::string, OfStore> stores_;
};

}  // namespace

void run_agent(const AgentOptions& options, const Event& is_to_leave,
               FunctionRef<void()> on_joined) {
  runtime::Core& core = runtime::Core::here();
  const auto stop = [&core](Agent* own) { core.stop(*own); };
  const std::unique_ptr<Agent, decltype(stop)> agent{&core.start<Agent>(options), stop};
  agent->run(is_to_leave, on_joined);
}

}  // namespace pippin::kv::cluster
