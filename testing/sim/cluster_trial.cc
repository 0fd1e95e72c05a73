#include "testing/sim/cluster_trial.h"

#include "kv/node/backend.h"
#include "kv/node/node_connection.h"
#include "kv/store/open.h"
#include "runtime/inspect/fiber_dump.h"
#include "testing/sim/cluster.h"
#include "testing/sim/operator.h"
#include "testing/sim/worker.h"

namespace pippin::sim {
namespace {

using namespace std::chrono_literals;
using runtime::Runtime;
using Backends = runtime::PerCore<kv::Backend>;

class ClusterTrial {
 public:
  ClusterTrial(std::uint64_t seed, const Constraints& constraints)
      : constraints_{constraints},
        scenario_{scenario_of(seed, constraints)},
        simulation_{seed},
        copies_{scenario_.has_operator ? 0 : std::array{1U, 2U, 2U, 3U, 3U}[below(5)]},
        cluster_{simulation_,
                 {copies_, kLease, scenario_.has_unequal_nodes ? 32 : 1 + below(8),
                  Scenario::kRegionSize, scenario_.network,
                  scenario_.has_data_folders ? std::optional{kCheckpointPeriod} : std::nullopt,
                  scenario_.free_memory}},
        operator_{cluster_, report_, kLease} {}

  Report run() {
    report_.story = fmt::format(
        "{}{}; {}",
        is_cluster() ? fmt::format("a cluster with {} copies", copies_) : "a node that restarts",
        scenario_.has_data_folders ? "; data directories" : "", scenario_.describe());
    try {
      cluster_.launch(1, [this] { direct(); });
      simulation_.run(Time{10 * kPatience});
      if (!cluster_.check_runtimes())
        fail(Errc::kTimedOut, "no progress: a client or a node cannot stop");
    } catch (const std::exception& error) {
      report_.failure = fmt::format("{}\n", error.what());
    }
    if (!stuck_.empty()) report_.failure += runtime::describe(stuck_);
    judge_calls(caller_, scenario_, /*is_cluster=*/true, report_);
    return std::move(report_);
  }

 private:
  static constexpr std::chrono::milliseconds kLease = 100ms;
  static constexpr Duration kPatience = 20s;
  static constexpr Duration kCheckpointPeriod = 150ms;

  /// Calls and faults both start at multiples of this period, so that they overlap.
  static constexpr Duration kBeat = 40ms;

  static Scenario scenario_of(std::uint64_t seed, const Constraints& constraints) {
    Scenario scenario = Scenario::of(seed, constraints);
    scenario.collisions = Scenario::KeyCollisions::kNone;
    scenario.other_keys = std::min(scenario.other_keys, 60U);
    scenario.network.max_clients = 128;
    // Make values larger than a node's smallest reserve.
    if (scenario.free_memory) scenario.longest_padding *= 4;
    for (Scenario::ComputeNode& node : scenario.compute_nodes) {
      node.memory_node = 0;
      node.options.name = "default";
      node.options.fabric.timeout = 2 * kLease;
    }
    return scenario;
  }

  bool is_cluster() const { return copies_ != 0; }
  std::string url() const { return is_cluster() ? std::string{Cluster::kUrl} : "sim://node0"; }

  std::uint64_t below(std::uint64_t bound) { return simulation_.random().below(bound); }
  Duration up_to(Duration most) {
    return Duration{below(static_cast<std::uint64_t>(most.count()))};
  }
  static void await_beat() { sleep_for(kBeat - Clock::now().time_since_epoch() % kBeat); }

  std::unique_ptr<Backends> open(const kv::Options& options) const {
    if (is_cluster())
      return std::make_unique<Backends>("a store", kv::backend_starter(Url::parse(url()), options));
    return std::make_unique<Backends>(
        "a store", [&](runtime::ServiceSet& services) -> kv::Backend& {
          auto& node = services.start<kv::NodeConnection>(runtime::Core::here(), url(), options);
          node.connect(nullptr);
          return node;
        });
  }

  kv::Options patient_options() const {
    kv::Options options = scenario_.compute_nodes.front().options;
    options.fabric.timeout = options.reclaim_timeout = 5s;
    return options;
  }

  Cluster::Node& add_node() {
    return cluster_.add_node(Scenario::kRegionSize << (scenario_.has_unequal_nodes ? below(3) : 0));
  }

  void direct() {
    std::exception_ptr failure;
    try {
      for (std::uint64_t count = is_cluster() ? 1 + below(4) : 1; count != 0; --count) add_node();
      cluster_.await_calm(kPatience);
      check_shares();
      storm();
      if (scenario_.loses_power) recover();
      if (scenario_.loses_power && scenario_.has_data_folders) lose_power_at_rest();
      if (!is_cluster() && !scenario_.has_data_folders) lose_the_store();
      examine();
    } catch (const Error&) {
      failure = std::current_exception();
      if (is_cluster()) report_.story += describe(cluster_.map());
    }
    is_over_ = true;
    for (Cluster::Node& node : cluster_.nodes()) node.is_leaving = true;
    for (Runtime* const client : clients_) suspend(*client, {});
    if (failure) std::rethrow_exception(failure);
  }

  static std::string describe(const kv::cluster::Map& map) {
    std::string text;
    for (const kv::cluster::Member& member : map.members) {
      const auto load = kv::cluster::Load::of(map, member.instance);
      text += fmt::format("in the end {} is {}, has {} partitions, and learns {}\n", member.url,
                          member.is_up ? "up" : "down", load.copies, load.learning);
    }
    return text;
  }

  void check_shares() {
    if (!is_cluster()) return;
    const kv::cluster::Map map = cluster_.map();
    const auto [smallest, largest] =
        std::ranges::minmax(map.members, {}, &kv::cluster::Member::memory);
    const std::size_t least = kv::cluster::Load::of(map, smallest.instance).copies;
    const std::size_t most = kv::cluster::Load::of(map, largest.instance).copies;
    if (map.members.size() <= copies_ || largest.memory < 4 * smallest.memory ||
        8 * least <= 7 * most)
      return;
    fail(Errc::kFull, "a node has {} partitions, and one of four times its size {}", least, most);
  }

  void storm() {
    {
      const auto store = open(patient_options());
      keys_ = KeySet::of(scenario_, store->here(), store->here());
      if (scenario_.has_data_folders) await_checkpoint();
    }
    for (const Scenario::ComputeNode& node : scenario_.compute_nodes) {
      clients_.push_back(&cluster_.launch(
          node.cores, [this, &node] { work(node); }, node.clock_error));
      report_.tally.counts[Tally::kWrongClocks] += node.clock_error != Duration{} ? 1 : 0;
    }
    if (scenario_.dumps) clients_.push_back(&cluster_.launch(1, [this] { dump(); }));
    const auto is_busy = [this](Runtime* each) {
      return !each->finished() && !crashed_.contains(each);
    };
    FiberGroup faults;
    const std::uint64_t beats = scenario_.loses_power ? 1 + below(16) : 40;
    for (std::uint64_t left = beats; left != 0 && std::ranges::any_of(clients_, is_busy); --left) {
      await_beat();
      sleep_for(up_to(8 * scenario_.network.disorder.jitter + 20us) * (1 + below(4)));
      if (!scenario_.is_calm && below(2) == 0) faults.spawn([this] { strike(); });
    }
    faults.join();
    if (scenario_.loses_power) {
      await_beat();
      sleep_for(up_to(kBeat) / (1 << below(8)));
      cut_power();
      is_over_ = true;
    }
    for (Cluster::Node& node : cluster_.nodes()) calm_down(node);
    for (const Time limit = Clock::now() + kPatience; std::ranges::any_of(clients_, is_busy);
         sleep_for(kBeat)) {
      if (Clock::now() <= limit) continue;
      Runtime& client = **std::ranges::find_if(clients_, is_busy);
      for (unsigned index = 0; index < client.core_count(); ++index)
        stuck_.emplace_back(runtime::FiberDump::of(client.core(index), /*with_services=*/true));
      fail(Errc::kTimedOut, "no progress: calls hang although the faults have stopped");
    }
  }

  static void calm_down(Cluster::Node& node) {
    rdma::sim::Disorder& disorder = node.memory->settings().disorder;
    disorder.stalls = disorder.slow_writes = disorder.lost_messages = 0;
  }

  /// Waits until what has been written so far must be in a checkpoint.
  void await_checkpoint() {
    for (Cluster::Node& node : cluster_.nodes()) calm_down(node);
    sleep_for(3 * kCheckpointPeriod + 2 * kLease);
    for (Cluster::Node& node : cluster_.nodes())
      node.memory->settings().disorder = scenario_.network.disorder;
  }

  void cut_power() {
    operator_.cut_power();
    power_lost_at_ = Clock::now();
    oldest_on_disk_.reset();
    for (const Cluster::Node* const node : cluster_.latest_runs()) {
      if (node->disk)
        oldest_on_disk_ =
            std::min(oldest_on_disk_.value_or(sched::kNever), node->disk->oldest_state());
    }
    if (oldest_on_disk_ == sched::kNever) oldest_on_disk_ = Time{};
  }

  void recover() {
    operator_.start_all();
    for (Cluster::Node& node : cluster_.nodes()) calm_down(node);
    cluster_.await_calm(kPatience);
    caller_.note_recovery({open(patient_options())->here()}, keys_.all, keys_.hot, oldest_on_disk_,
                          power_lost_at_);
  }

  /// Checks that a power loss does not lose a write that has had time to be checkpointed, or that
  /// was followed by a clean stop.
  void lose_power_at_rest() {
    // Let the checkpoint that follows a recovery finish first. Otherwise it could save the write
    // below, and hide a loss.
    await_checkpoint();
    caller_.call({open(patient_options())->here()}, kv::Operation::kPut, keys_.all.front());
    const Time written = Clock::now();
    if (below(4) == 0 || !allows(Fault::kStop) || copies_ > 1) {
      await_checkpoint();
    } else {
      operator_.restart(living_nodes(), /*together=*/true);
    }
    cut_power();
    oldest_on_disk_ = written + 1ns;
    recover();
  }

  /// Checks that after the store is lost, a client that had it open recreates it with the same
  /// settings, even though that client named no index.
  void lose_the_store() {
    const auto store = open({.sync = "optimistic"});
    const kv::Description before = store->here().describe();
    cut_power();
    operator_.start_all();
    while (store->here().sole_client() == nullptr) sleep_for(1ms);
    const kv::Description after = store->here().sole_client()->describe();
    if (after.index != before.index || after.evicts != before.evicts || after.keys != before.keys)
      fail(Errc::kIncompatible, "the store has come back as another");
    recover();
  }

  std::vector<Cluster::Node*> living_nodes() {
    std::vector<Cluster::Node*> nodes = cluster_.latest_runs();
    std::erase_if(nodes, [](const Cluster::Node* node) { return node->is_leaving; });
    return nodes;
  }

  void work(const Scenario::ComputeNode& node) {
    std::unique_ptr<Backends> store;
    while (!store && !is_over_) {
      try {
        store = open(node.options);
      } catch (const Error& error) {
        if (error.code() != Errc::kUnavailable && error.code() != Errc::kConnectionLost) throw;
      }
      if (!store) sleep_for(1ms);
    }
    if (!store) return;
    on_each_core([&] {
      FiberGroup fibers;
      for (unsigned i = 0; i < node.fibers_per_core; ++i) {
        fibers.spawn([&] {
          Worker worker{scenario_, caller_, {store->here(), ++fibers_}, keys_};
          for (unsigned left = scenario_.calls_per_fiber; left != 0 && !is_over_; --left) {
            if (below(2) == 0) await_beat();
            if (worker.step() == Caller::Reply::kRefused)
              ++report_.tally.counts[Tally::kRefusedWrites];
          }
        });
      }
      fibers.join();
    });
    const kv::Statistics statistics = total_statistics(*store);
    report_.tally.counts[Tally::kVerbs] += statistics.verbs;
    report_.tally.counts[Tally::kEvicted] += statistics.evicted;
  }

  void dump() {
    for (int left = 6; left != 0 && !is_over_; --left) {
      await_beat();
      // Start just before a beat, so that the dump overlaps the calls.
      sleep_for(kBeat - up_to(8ms));
      if (caller_.dump(url(), scenario_.compute_nodes.front().options, "", keys_.all, keys_.hot) ==
          Caller::Reply::kAnswered)
        ++report_.tally.counts[Tally::kDumps];
    }
  }

  void suspend(Runtime& runtime, Time until) {
    for (unsigned index = 0; index < runtime.core_count(); ++index)
      simulation_.processor_of(runtime.core(index)).suspend_until(until);
  }

  void cut_links(Cluster::Node& node, const Runtime* of) {
    for (rdma::sim::Link* const link : Cluster::links_to(node, of))
      link->cut(up_to(1ms) * below(2));
  }

  void crash(Cluster::Node& node) {
    operator_.tell(Tally::kLostNodes, node.url + " crashes");
    cluster_.crash(node);
  }

  bool allows(Fault fault) const { return constraints_.faults[static_cast<std::size_t>(fault)]; }

  void strike() {
    const std::size_t number = below(clients_.size());
    Cluster::Node& node = *cluster_.latest_runs()[below(cluster_.latest_runs().size())];
    if (node.is_leaving || crashed_.contains(clients_[number])) return;
    if (below(2) == 0)
      return strike_client(*clients_[number], fmt::format("compute node {}", number), node);
    !is_cluster() || below(4) == 0 ? stop_nodes(node) : strike_node(node, number);
  }

  void stop_nodes(Cluster::Node& one) {
    const std::vector<Cluster::Node*> nodes = living_nodes();
    const bool is_steady = Clock::now() > std::max(recovering_until_, unsteady_until_) &&
                           std::ranges::all_of(nodes, &Cluster::Node::has_started);
    if (!allows(Fault::kStop) || !is_steady || is_operator_busy_ || !(is_cluster() || one.disk))
      return;
    is_operator_busy_ = true;
    const std::uint64_t kind = below(4);
    if (kind == 0) operator_.restart(std::array{&one}, /*together=*/false);
    if (kind == 1) operator_.restart_all_in_turn();
    if (kind >= 2) operator_.restart(nodes, /*together=*/kind == 3);
    is_operator_busy_ = false;
  }

  void strike_client(Runtime& client, const std::string& name, Cluster::Node& node) {
    const Duration length = up_to(below(8) == 0 ? 12 * kLease : 3 * kLease);
    const std::uint64_t kind = below(8);
    if (kind < 3 && allows(Fault::kPause)) {
      operator_.tell(Tally::kPauses, fmt::format("{} pauses for {} us", name, length / 1us));
      suspend(client, Clock::now() + length);
    } else if (kind < 5 && allows(Fault::kBreak)) {
      operator_.tell(Tally::kBrokenConnections, fmt::format("{} loses {}", name, node.url));
      cut_links(node, &client);
      if (kind != 4) return;
      unsteady_until_ =
          // The cluster may replace a node that a client cannot reach.
          std::max(unsteady_until_, Clock::now() + length + 3 * kLease);
      if (Clock::now() > recovering_until_) cut_off_for(length, node.memory->cut_off, client);
    } else if (kind < 7 && allows(Fault::kBreak) && is_cluster()) {
      operator_.tell(Tally::kCutsFromEtcd,
                     fmt::format("{} loses etcd for {} us", name, 2 * length / 1us));
      cut_off_for(2 * length, cluster_.etcd().cut_off, client);
    } else if (kind == 7 && allows(Fault::kCrash)) {
      operator_.tell(Tally::kCrashes, name + " crashes");
      crashed_.insert(&client);
      suspend(client, sched::kNever);
      for (Cluster::Node& each : cluster_.nodes()) cut_links(each, &client);
    }
  }

  static void cut_off_for(Duration length, std::set<const Runtime*>& from, const Runtime& runtime) {
    from.insert(&runtime);
    sleep_for(length);
    from.erase(&runtime);
  }

  /// Injects a fault or a membership change at a memory node. A node is crashed permanently only
  /// while every key has another copy that the cluster will not drop.
  void strike_node(Cluster::Node& node, std::size_t client) {
    const Duration length = up_to(3 * kLease);
    const std::uint64_t kind = below(6);
    const bool is_steady = Clock::now() > unsteady_until_;
    if (is_operator_busy_) return;
    if (kind == 0 && cluster_.latest_runs().size() < 7) {
      operator_.tell(Tally::kAddedNodes, add_node().url + " joins");
    } else if (kind == 1) {
      operator_.tell(Tally::kDrains, node.url + " drains");
      cluster_.edit([&](kv::cluster::Map& map) {
        for (kv::cluster::Member& member : map.members) member.is_draining = member.url == node.url;
      });
    } else if (kind < 4 && allows(Fault::kCrash) && is_steady && Clock::now() > recovering_until_ &&
               can_spare(node)) {
      recovering_until_ = Clock::now() + 4 * kLease;
      crash(node);
    } else if (kind >= 4 && allows(Fault::kPause) && Clock::now() > recovering_until_ &&
               node.has_started) {
      unsteady_until_ = std::max(unsteady_until_, Clock::now() + 6 * kLease);
      operator_.tell(Tally::kCutsFromEtcd,
                     fmt::format("{} loses etcd for {} us", node.url, length / 1us));
      if (kind == 4) suspend(*node.agent, Clock::now() + length);
      FiberGroup cuts;
      if (allows(Fault::kBreak) && below(2) == 0) strand(client, node, length, cuts);
      cut_off_for(length, cluster_.etcd().cut_off, *node.agent);
      cuts.join();
    }
  }

  /// Cuts a client off from etcd and from every node but `with`. Only its leases then keep the
  /// client from reading stale data from a node that the rest of the cluster has dropped.
  void strand(std::size_t number, const Cluster::Node& with, Duration length, FiberGroup& cuts) {
    const Runtime& client = *clients_[number];
    operator_.tell(Tally::kBrokenConnections,
                   fmt::format("compute node {} hears only {} meanwhile", number, with.url));
    cuts.spawn([this, length, &client] { cut_off_for(length, cluster_.etcd().cut_off, client); });
    for (Cluster::Node& node : cluster_.nodes()) {
      if (&node == &with) continue;
      for (rdma::sim::Link* const link : Cluster::links_to(node, &client))
        link->fall_silent(length);
      cuts.spawn([length, &node, &client] { cut_off_for(length, node.memory->cut_off, client); });
    }
  }

  bool can_spare(const Cluster::Node& node) {
    const kv::cluster::Map map = cluster_.map();
    const auto is_alive = [&](const kv::cluster::Member& member) {
      const std::vector<Cluster::Node*> runs = cluster_.latest_runs();
      const Cluster::Node& run = **std::ranges::find(runs, member.url, &Cluster::Node::url);
      return member.is_up && !run.is_leaving && !run.is_told_to_stop;
    };
    return node.has_started && std::ranges::all_of(map.members, is_alive) &&
           std::ranges::all_of(map.partitions,
                               [](const auto& each) { return each.copies.size() > 1; });
  }

  void examine() {
    // A node's lease may still expire just after the node reconnects to etcd. Wait for that, or it
    // would be a second failure on top of those injected below.
    if (Clock::now() < unsteady_until_) sleep_for(kLease / 2);
    cluster_.await_calm(kPatience);
    const auto store = open(patient_options());
    const Caller::Who who{store->here()};
    const auto call = [&](kv::Operation operation, const std::string& key) {
      if (caller_.call(who, operation, key) == Caller::Reply::kAnswered) return;
      if (scenario_.free_memory && operation == kv::Operation::kInsert) return;
      fail(Errc::kTimedOut,
           "no progress: a call on key {} fails although the faults have stopped: {}", quote(key),
           caller_.last_error());
    };
    const auto kill_all_but_one_copy = [&] {
      std::size_t left = copies_;
      const kv::cluster::Map map = cluster_.map();
      for (const kv::cluster::Partition& each : map.partitions)
        left = std::min(left, each.copies.size());
      for (Cluster::Node* const node : living_nodes()) {
        if (left <= 1) break;
        crash(*node);
        --left;
      }
    };
    // Sometimes skip this scan, because a read would repair, and so hide, what the repairers
    // missed.
    if (below(2) == 0) caller_.scan(who, keys_.all, {});
    if (is_cluster()) kill_all_but_one_copy();
    for (const std::string& key : keys_.all) call(kv::Operation::kGet, key);
    caller_.scan(who, keys_.all, {});
    for (std::size_t i = 0; i < keys_.hot; ++i) {
      for (const auto operation :
           {kv::Operation::kErase, kv::Operation::kInsert, kv::Operation::kGet})
        call(operation, keys_.all[i]);
    }
    if (is_cluster()) report_.tally.counts[Tally::kMapVersions] += cluster_.map().version;
  }

  Constraints constraints_;
  Scenario scenario_;
  Report report_;
  Caller caller_;
  KeySet keys_;
  runtime::Simulation simulation_;
  unsigned copies_;
  Cluster cluster_;
  Operator operator_;
  std::vector<Runtime*> clients_;
  std::set<const Runtime*> crashed_;
  Time unsteady_until_{};
  Time recovering_until_{};
  Time power_lost_at_{};
  std::optional<Time> oldest_on_disk_;
  std::uint64_t fibers_ = 0;
  bool is_operator_busy_ = false;
  std::vector<std::optional<runtime::FiberDump>> stuck_;  // The cores of a client that hangs.
  bool is_over_ = false;
};

}  // namespace

Report run_cluster_trial(std::uint64_t seed, const Constraints& constraints) {
  return std::make_unique<ClusterTrial>(seed, constraints)->run();
}

}  // namespace pippin::sim
