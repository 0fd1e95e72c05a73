#include "apps/sim/cluster_trial.h"

#include "apps/sim/cluster.h"
#include "apps/sim/worker.h"
#include "kv/share.h"

namespace pippin::sim {
namespace {

using namespace std::chrono_literals;
using runtime::Runtime;

class ClusterTrial {
 public:
  ClusterTrial(std::uint64_t seed, const Constraints& constraints)
      : constraints_{constraints},
        scenario_{scenario_of(seed, constraints)},
        simulation_{seed},
        copies_{std::array{1U, 2U, 2U, 3U, 3U}[below(5)]},
        cluster_{simulation_, {copies_, kLease, 1 + below(8), 4 * kMiB, scenario_.network}} {}

  Report run() {
    report_.story = fmt::format("a cluster with {} copies; ", copies_) + scenario_.describe();
    try {
      cluster_.launch(1, [this] { direct(); });
      simulation_.run(Time{10 * kPatience});
      if (!cluster_.check_runtimes())
        fail(Errc::kTimedOut, "no progress: a client or a node cannot stop");
    } catch (const std::exception& error) {
      report_.failure = fmt::format("{}\n", error.what());
    }
    judge_calls(caller_, scenario_, report_);
    return std::move(report_);
  }

 private:
  static constexpr std::chrono::milliseconds kLease = 100ms;
  static constexpr Duration kPatience = 20s;

  /// Calls and faults both start at these, so that they meet.
  static constexpr Duration kBeat = 40ms;

  static Scenario scenario_of(std::uint64_t seed, const Constraints& constraints) {
    Scenario scenario = Scenario::of(seed, constraints);
    scenario.evicts = false;
    scenario.free_memory.reset();
    scenario.kinship = Scenario::Kinship::kNone;
    scenario.other_keys = std::min(scenario.other_keys, 60U);
    scenario.network.max_clients = 128;
    for (Scenario::ComputeNode& node : scenario.compute_nodes) {
      node.memory_node = 0;
      node.options.name = "default";
      node.options.evict = false;
      node.options.fabric.timeout = 2 * kLease;
    }
    return scenario;
  }

  std::uint64_t below(std::uint64_t bound) { return simulation_.random().below(bound); }
  Duration up_to(Duration most) {
    return Duration{below(static_cast<std::uint64_t>(most.count()))};
  }
  static void await_beat() { sleep_for(kBeat - Clock::now().time_since_epoch() % kBeat); }

  void tell(Tally::Event event, const std::string& what) {
    ++report_.tally.counts[event];
    report_.story += fmt::format("at {} us: {}\n", Clock::now().time_since_epoch() / 1us, what);
  }

  kv::Store open_patiently() const {
    kv::Options options = scenario_.compute_nodes.front().options;
    options.fabric.timeout = options.reclaim_timeout = 5s;
    return kv::Store::open(Cluster::kUrl, options);
  }

  void direct() {
    std::exception_ptr failure;
    try {
      for (std::uint64_t count = 1 + below(4); count != 0; --count) cluster_.add_node();
      cluster_.await_calm(kPatience);
      storm();
      examine();
    } catch (const Error&) {
      failure = std::current_exception();
    }
    is_over_ = true;
    for (Cluster::Node& node : cluster_.nodes()) node.is_leaving = true;
    for (Runtime* const client : clients_) suspend(*client, {});
    if (failure) std::rethrow_exception(failure);
  }

  void storm() {
    {
      const kv::Store store = open_patiently();
      keys_ = KeySet::of(scenario_, kv::Share::of(store), kv::Share::of(store));
    }
    for (const Scenario::ComputeNode& node : scenario_.compute_nodes)
      clients_.push_back(&cluster_.launch(node.cores, [this, &node] { work(node); }));
    const auto is_busy = [this](Runtime* each) {
      return !each->finished() && !crashed_.contains(each);
    };
    FiberGroup faults;
    for (int left = 40; left != 0 && std::ranges::any_of(clients_, is_busy); --left) {
      await_beat();
      sleep_for(up_to(8 * scenario_.network.disorder.jitter + 20us) * (1 + below(4)));
      if (!scenario_.is_calm && below(2) == 0) faults.spawn([this] { strike(); });
    }
    faults.join();
    for (Cluster::Node& node : cluster_.nodes())
      node.memory->settings().disorder.stalls = node.memory->settings().disorder.lost_messages = 0;
    for (const Time limit = Clock::now() + kPatience; std::ranges::any_of(clients_, is_busy);
         sleep_for(kBeat)) {
      if (Clock::now() > limit)
        fail(Errc::kTimedOut, "no progress: calls hang although the faults have stopped");
    }
  }

  void work(const Scenario::ComputeNode& node) {
    std::optional<kv::Store> store;
    while (!store && !is_over_) {
      try {
        store = kv::Store::open(Cluster::kUrl, node.options);
      } catch (const Error& error) {
        if (error.code() != Errc::kUnavailable) throw;
      }
    }
    if (!store) return;
    on_each_core([&] {
      FiberGroup fibers;
      for (unsigned i = 0; i < node.fibers_per_core; ++i) {
        fibers.spawn([&] {
          Worker worker{scenario_, caller_, {kv::Share::of(*store), ++fibers_}, keys_};
          for (unsigned left = scenario_.calls_per_fiber; left != 0 && !is_over_; --left) {
            if (below(2) == 0) await_beat();
            worker.step();
          }
        });
      }
      fibers.join();
    });
    report_.tally.counts[Tally::kVerbs] += store->statistics().verbs;
  }

  void suspend(Runtime& runtime, Time until) {
    for (unsigned index = 0; index < runtime.core_count(); ++index)
      simulation_.processor_of(runtime.core(index)).suspend_until(until);
  }

  /// Those of one runtime, or with none, of all.
  static std::vector<rdma::sim::Link*> links_to(Cluster::Node& node, const Runtime* of) {
    std::vector<rdma::sim::Link*> links;
    for (std::size_t index = 0; node.memory->link_at(index) != nullptr; ++index) {
      rdma::sim::Link* const link = node.memory->link_at(index);
      if (of == nullptr || &link->core().runtime() == of) links.push_back(link);
    }
    return links;
  }

  void cut_links(Cluster::Node& node, const Runtime* of) {
    for (rdma::sim::Link* const link : links_to(node, of)) link->cut(up_to(1ms) * below(2));
  }

  void isolate(const Runtime& runtime) {
    cluster_.etcd().cut_off.insert(&runtime);
    for (Cluster::Node& node : cluster_.nodes()) {
      node.memory->cut_off.insert(&runtime);
      cut_links(node, &runtime);
    }
  }

  void crash(Cluster::Node& node) {
    tell(Tally::kLostNodes, node.url + " crashes");
    node.is_leaving = node.memory->is_down = true;
    cut_links(node, nullptr);
    isolate(*node.agent);
  }

  bool allows(Fault fault) const { return constraints_.faults[static_cast<std::size_t>(fault)]; }

  void strike() {
    const std::size_t number = below(clients_.size());
    Cluster::Node& node = cluster_.nodes()[below(cluster_.nodes().size())];
    if (node.is_leaving || crashed_.contains(clients_[number])) return;
    below(2) == 0 ? strike_client(*clients_[number], fmt::format("compute node {}", number), node)
                  : strike_node(node, number);
  }

  void strike_client(Runtime& client, const std::string& name, Cluster::Node& node) {
    const Duration length = up_to(3 * kLease);
    const std::uint64_t kind = below(8);
    if (kind < 3 && allows(Fault::kPause)) {
      tell(Tally::kPauses, fmt::format("{} pauses for {} us", name, length / 1us));
      suspend(client, Clock::now() + length);
    } else if (kind < 5 && allows(Fault::kBreak)) {
      tell(Tally::kBrokenConnections, fmt::format("{} loses {}", name, node.url));
      cut_links(node, &client);
      if (kind == 4) cut_off_for(length, node.memory->cut_off, client);
    } else if (kind < 7 && allows(Fault::kBreak)) {
      tell(Tally::kCutsFromEtcd, fmt::format("{} loses etcd for {} us", name, 2 * length / 1us));
      cut_off_for(2 * length, cluster_.etcd().cut_off, client);
    } else if (kind == 7 && allows(Fault::kCrash)) {
      tell(Tally::kCrashes, name + " crashes");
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

  /// A node goes for good only while every key has another copy that the cluster will not give up.
  void strike_node(Cluster::Node& node, std::size_t client) {
    const Duration length = up_to(3 * kLease);
    const std::uint64_t kind = below(6);
    const bool is_steady = Clock::now() > unsteady_until_;
    if (kind == 0 && cluster_.nodes().size() < 7) {
      tell(Tally::kAddedNodes, cluster_.add_node().url + " joins");
    } else if (kind == 1) {
      tell(Tally::kDrains, node.url + " drains");
      cluster_.edit([&](kv::cluster::Map& map) {
        for (kv::cluster::Member& member : map.members) member.is_draining = member.url == node.url;
      });
    } else if (kind < 4 && allows(Fault::kCrash) && is_steady && Clock::now() > mourning_until_ &&
               can_spare(node)) {
      mourning_until_ = Clock::now() + 4 * kLease;
      crash(node);
    } else if (kind >= 4 && allows(Fault::kPause) && Clock::now() > mourning_until_ &&
               is_old(node)) {
      unsteady_until_ = Clock::now() + 6 * kLease;
      tell(Tally::kCutsFromEtcd, fmt::format("{} loses etcd for {} us", node.url, length / 1us));
      if (kind == 4) suspend(*node.agent, Clock::now() + length);
      FiberGroup cuts;
      if (allows(Fault::kBreak) && below(2) == 0) strand(client, node, length, cuts);
      cut_off_for(length, cluster_.etcd().cut_off, *node.agent);
      cuts.join();
    }
  }

  /// Only its leases keep such a client from reading a node that the others have left behind.
  void strand(std::size_t number, const Cluster::Node& with, Duration length, FiberGroup& cuts) {
    const Runtime& client = *clients_[number];
    tell(Tally::kBrokenConnections,
         fmt::format("compute node {} hears only {} meanwhile", number, with.url));
    cuts.spawn([this, length, &client] { cut_off_for(length, cluster_.etcd().cut_off, client); });
    for (Cluster::Node& node : cluster_.nodes()) {
      if (&node == &with) continue;
      for (rdma::sim::Link* const link : links_to(node, &client)) link->fall_silent(length);
      cuts.spawn([length, &node, &client] { cut_off_for(length, node.memory->cut_off, client); });
    }
  }

  /// Whether its agent is past the start, at which it gives up on any failure.
  bool is_old(const Cluster::Node& node) {
    return std::ranges::count(cluster_.map().members, node.url, &kv::cluster::Member::url) != 0;
  }

  bool can_spare(const Cluster::Node& node) {
    const kv::cluster::Map map = cluster_.map();
    const auto is_alive = [&](const kv::cluster::Member& member) {
      return member.is_up &&
             !std::ranges::find(cluster_.nodes(), member.url, &Cluster::Node::url)->is_leaving;
    };
    return is_old(node) && std::ranges::all_of(map.members, is_alive) &&
           std::ranges::all_of(map.partitions,
                               [](const auto& each) { return each.copies.size() > 1; });
  }

  void examine() {
    // A lease may yet lapse just after its node has regained etcd, which would be a second failure.
    if (Clock::now() < unsteady_until_) sleep_for(kLease / 2);
    cluster_.await_calm(kPatience);
    const kv::Store store = open_patiently();
    const Caller::Who who{kv::Share::of(store)};
    const auto call = [&](kv::Operation operation, const std::string& key) {
      if (caller_.call(who, operation, key) == Caller::Reply::kAnswered) return;
      fail(Errc::kTimedOut, "no progress: a call on key {} fails although the faults have stopped",
           quote(key));
    };
    const auto kill_all_but_one_copy = [&] {
      std::size_t left = cluster_.map().partitions.front().copies.size() - 1;
      for (Cluster::Node& node : cluster_.nodes()) {
        if (left != 0 && !node.is_leaving) {
          crash(node);
          --left;
        }
      }
    };
    // A read would repair what the menders have missed, so sometimes there is none first.
    if (below(2) == 0) caller_.scan(who, keys_.all, {});
    kill_all_but_one_copy();
    for (const std::string& key : keys_.all) call(kv::Operation::kGet, key);
    caller_.scan(who, keys_.all, {});
    for (std::size_t i = 0; i < keys_.hot; ++i) {
      for (const auto operation :
           {kv::Operation::kErase, kv::Operation::kInsert, kv::Operation::kGet})
        call(operation, keys_.all[i]);
    }
    report_.tally.counts[Tally::kEpochs] += cluster_.map().epoch;
  }

  Constraints constraints_;
  Scenario scenario_;
  Report report_;
  Caller caller_;
  KeySet keys_;
  runtime::Simulation simulation_;
  unsigned copies_;
  Cluster cluster_;
  std::vector<Runtime*> clients_;
  std::set<const Runtime*> crashed_;
  Time unsteady_until_{};
  Time mourning_until_{};
  std::uint64_t fibers_ = 0;
  bool is_over_ = false;
};

}  // namespace

Report run_cluster_trial(std::uint64_t seed, const Constraints& constraints) {
  return std::make_unique<ClusterTrial>(seed, constraints)->run();
}

}  // namespace pippin::sim
