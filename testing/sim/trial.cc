#include "testing/sim/trial.h"

#include <map>

#include "kv/store/open.h"
#include "rdma/open/scoped_connection.h"
#include "testing/history/checker.h"
#include "testing/sim/audit.h"
#include "testing/sim/cluster_trial.h"
#include "testing/sim/fault_injector.h"
#include "testing/sim/lock_trial.h"
#include "testing/sim/worker.h"

namespace pippin::sim {
namespace {

using namespace std::chrono_literals;
using rdma::sim::MemoryNode;

constexpr Duration kLongestStorm = 1s;

/// How much virtual time the clients get to finish once the faults have stopped.
constexpr Duration kPatience = 60s;

/// A label that identifies the store which a compute node uses.
std::string label_of(const Scenario::ComputeNode& user) {
  return fmt::format("{}{}/", user.options.name == "default" ? "" : user.options.name,
                     user.memory_node);
}

std::string url_of(std::size_t node) { return fmt::format("sim://node{}", node); }

class Trial {
 public:
  Trial(std::uint64_t seed, const Constraints& constraints)
      : scenario_{Scenario::of(seed, constraints)},
        simulation_{seed},
        nodes_{make_nodes()},
        injector_{nodes_, report_.tally} {
    for (const auto& node : nodes_) audits_.emplace_back(*node, report_.tally, scenario_.poisons);
  }

  Report run() {
    try {
      play();
    } catch (const std::exception& error) {
      report_.failure = fmt::format("{}\n", error.what());
    }
    judge();
    report_.story = scenario_.describe() + injector_.log();
    return std::move(report_);
  }

 private:
  std::vector<std::shared_ptr<MemoryNode>> make_nodes() {
    std::vector<std::shared_ptr<MemoryNode>> nodes(scenario_.memory_nodes);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      nodes[i] =
          std::make_shared<MemoryNode>(simulation_, Scenario::kRegionSize, scenario_.network);
      simulation_.equipment(url_of(i)) = nodes[i];
    }
    return nodes;
  }

  runtime::Runtime& launch(unsigned cores, std::function<void()> main, Duration clock_error = {}) {
    runtime::Runtime& runtime =
        simulation_.add_runtime({.cores = cores, .stack_size = 64 * kKiB}, clock_error);
    runtime.launch(mains_.emplace_back(std::move(main)));
    return *runtimes_.emplace_back(&runtime);
  }

  void play() {
    launch(1, [this] { direct(); });
    simulation_.run(Time{kLongestStorm + 2 * kPatience});
    for (const runtime::Runtime* const runtime : runtimes_) runtime->rethrow_failure();
    if (!std::ranges::all_of(runtimes_, &runtime::Runtime::finished)) {
      fail(Errc::kTimedOut, "no progress: a client cannot close its store");
    }
  }

  void direct() {
    for (const Scenario::ComputeNode& node : scenario_.compute_nodes) choose_keys(node);
    for (std::size_t node = 0; scenario_.free_memory && node < nodes_.size(); ++node) fill(node);
    injector_.plan(scenario_.injected_faults);
    std::vector<runtime::Runtime*> workers;
    workers.reserve(scenario_.compute_nodes.size());
    for (const Scenario::ComputeNode& node : scenario_.compute_nodes) {
      workers.push_back(&launch(
          node.cores, [this, &node] { work(node); }, node.clock_error));
      report_.tally.counts[Tally::kWrongClocks] += node.clock_error != Duration{} ? 1 : 0;
    }
    if (scenario_.dumps)
      workers.push_back(&launch(1, [this] { dump(scenario_.compute_nodes.front()); }));
    const auto await_workers = [&](Duration limit) {
      const auto busy = [this](const runtime::Runtime* each) {
        return !each->finished() && !injector_.has_crashed(*each);
      };
      const Time deadline = Clock::now() + limit;
      while (std::ranges::any_of(workers, busy) && Clock::now() < deadline) sleep_for(1ms);
      return std::ranges::none_of(workers, busy);
    };

    await_workers(kLongestStorm);
    calm_down();
    const bool progressed = await_workers(kPatience);
    for (std::size_t node = 0; progressed && node < nodes_.size(); ++node) inspect(node);
    over_ = true;
    for (runtime::Runtime* const worker : workers) revive(*worker);
    if (!progressed)
      fail(Errc::kTimedOut, "no progress: calls hang although the faults have stopped");
    // Wait until the crashed clients are fenced.
    sleep_for(scenario_.network.disorder.longest_stall + 100ms);
  }

  /// Chooses the keys for the store of `user`. Opening the store here also makes the store and its
  /// policy allocate their areas.
  void choose_keys(const Scenario::ComputeNode& user) {
    if (keys_.contains(label_of(user)) && !scenario_.free_memory) return;
    const runtime::PerCore<kv::Client> clients{
        "a store", kv::client_starter(nodes_[user.memory_node], user.options)};
    std::optional<runtime::PerCore<kv::Client>> other;
    for (const Scenario::ComputeNode& each : scenario_.compute_nodes) {
      const bool is_neighbour =
          each.memory_node == user.memory_node && each.options.name != user.options.name;
      if (is_neighbour && !other)
        other.emplace("a store", kv::client_starter(nodes_[each.memory_node], each.options));
    }
    keys_.emplace(label_of(user),
                  KeySet::of(scenario_, clients.here(), (other ? *other : clients).here()));
  }

  void fill(std::size_t node) {
    const rdma::ScopedConnection connection{url_of(node), {}};
    const std::uint64_t left =
        Scenario::kRegionSize - nodes_[node]->node_state().bytes_handed_out();
    connection->ask({.kind = rdma::NodeRequest::Kind::kOpenArea,
                     .size = left - scenario_.free_memory.value_or(0) - kv::reserve_of(*connection),
                     .name = rdma::Name{"ballast"}});
  }

  /// A compute node's main fiber. It opens the store again whenever a connection breaks.
  void work(const Scenario::ComputeNode& node) {
    std::vector<unsigned> calls_left(std::size_t{node.cores} * node.fibers_per_core,
                                     scenario_.calls_per_fiber);
    while (!over_ && std::ranges::max(calls_left) != 0) {
      try {
        const runtime::PerCore<kv::Client> clients{
            "a store", kv::client_starter(nodes_[node.memory_node], node.options)};
        on_each_core([&] {
          audits_[node.memory_node].follow(clients.here());
          FiberGroup fibers;
          for (unsigned i = 0; i < node.fibers_per_core; ++i) {
            unsigned& left = calls_left[std::size_t{this_core()} * node.fibers_per_core + i];
            fibers.spawn([&] { make_calls(clients.here(), label_of(node), left); });
          }
          fibers.join();
        });
        count(total_statistics(clients));
      } catch (const Error& error) {
        if (error.code() != Errc::kConnectionLost) throw;
      }
    }
  }

  void dump(const Scenario::ComputeNode& like) {
    const KeySet& keys = keys_.at(label_of(like));
    for (int left = 3; left != 0 && !over_; --left) {
      sleep_for(Duration{random_word() % 3'000'000});
      if (caller_.dump(url_of(like.memory_node), like.options, label_of(like), keys.all,
                       keys.hot) == Caller::Reply::kAnswered)
        ++report_.tally.counts[Tally::kDumps];
    }
  }

  void make_calls(kv::Client& client, const std::string& store, unsigned& left) {
    Worker worker{scenario_, caller_, {client, ++fibers_, store}, keys_.at(store)};
    for (; left != 0 && !over_; --left) {
      const Caller::Reply reply = worker.step();
      if (reply == Caller::Reply::kDisconnected) return;
      if (reply == Caller::Reply::kRefused) ++report_.tally.counts[Tally::kRefusedWrites];
    }
  }

  void calm_down() {
    injector_.plan({});
    for (const auto& node : nodes_) {
      rdma::sim::Disorder& disorder = node->settings().disorder;
      disorder.stalls = disorder.slow_writes = disorder.lost_messages = 0;
    }
  }

  void inspect(std::size_t node) {
    std::map<std::string, runtime::PerCore<kv::Client>> stores;
    for (const Scenario::ComputeNode& user : scenario_.compute_nodes) {
      kv::Options options = user.options;
      options.reclaim_timeout = 10s;
      if (user.memory_node == node)
        stores.try_emplace(label_of(user), "a store", kv::client_starter(nodes_[node], options));
    }
    if (stores.empty()) return;
    kv::Client& first = stores.begin()->second.here();
    audits_[node].check_accounting(first);
    for (const auto& [label, clients] : stores) {
      audits_[node].follow(clients.here());
      try_and_erase_all({clients.here(), 0, label});
    }
    audits_[node].check_recovery(first);
  }

  void try_and_erase_all(const Caller::Who& who) {
    using enum kv::Operation;
    const KeySet& keys = keys_.at(who.store);
    const auto call = [&](kv::Operation operation, const std::string& key) {
      if (caller_.call(who, operation, key) == Caller::Reply::kAnswered) return;
      if (scenario_.free_memory && operation != kGet && operation != kErase) return;
      fail(Errc::kTimedOut,
           "no progress: a call on key {} fails although the faults have stopped: {}", quote(key),
           caller_.last_error());
    };
    caller_.scan(who, keys.all, {});
    for (std::size_t i = 0; i < keys.hot; ++i) {
      for (const kv::Operation operation : {kGet, kErase, kGet, kInsert, kPut, kGet})
        call(operation, keys.all[i]);
    }
    const auto& counts = report_.tally.counts;
    if (counts[Tally::kCrashes] + counts[Tally::kBrokenConnections] != 0)
      sleep_for(100ms);  // Let verbs still in flight on broken connections take effect first.
    for (const std::string& key : keys.all) call(kErase, key);
  }

  /// Lets a crashed node find its connections gone, so that its calls end and its fibers unwind.
  void revive(runtime::Runtime& runtime) {
    for (unsigned index = 0; index < runtime.core_count(); ++index) {
      simulation_.processor_of(runtime.core(index)).suspend_until({});
    }
  }

  void count(const kv::Statistics& statistics) {
    auto& counts = report_.tally.counts;
    counts[Tally::kVerbs] += statistics.verbs;
    counts[Tally::kLostCas] += statistics.cas_failures;
    counts[Tally::kCombinedLocally] += statistics.combined_locally;
    counts[Tally::kCombinedGlobally] += statistics.combined_globally;
    counts[Tally::kAbsorbed] += statistics.absorbed;
    counts[Tally::kQueueTimeouts] += statistics.queue_timeouts;
    counts[Tally::kAddressHits] += statistics.address_hits;
    counts[Tally::kGrowths] += statistics.growths;
    counts[Tally::kGrowthsHelped] += statistics.growths_helped;
    counts[Tally::kShrinks] += statistics.shrinks;
    counts[Tally::kExpired] += statistics.expired;
    counts[Tally::kEvicted] += statistics.evicted;
    counts[Tally::kCollections] += statistics.collections;
    counts[Tally::kBytesMoved] += statistics.bytes_moved;
    counts[Tally::kTransactions] += statistics.transactions;
    counts[Tally::kTransactionRetries] += statistics.transaction_retries;
    counts[Tally::kIntentsResolved] += statistics.intents_resolved;
  }

  void judge() {
    const auto& counts = report_.tally.counts;
    judge_calls(caller_, scenario_, /*is_cluster=*/false, report_);
    if (scenario_.is_calm && counts[Tally::kQueueTimeouts] != 0) {
      report_.failure += "a wait for a lock timed out, although there was no fault\n";
    }
    if (scenario_.is_calm && scenario_.longest_padding < kKiB &&
        counts[Tally::kRefusedWrites] != 0) {
      report_.failure += "a write was refused, although there was no fault and plenty of memory\n";
    }
  }

  Scenario scenario_;
  Report report_;
  Caller caller_;
  std::deque<std::function<void()>> mains_;
  runtime::Simulation simulation_;
  std::vector<std::shared_ptr<MemoryNode>> nodes_;
  std::map<std::string, KeySet> keys_;  // By the label of the store.
  std::deque<Audit> audits_;
  FaultInjector injector_;
  std::vector<runtime::Runtime*> runtimes_;
  std::uint64_t fibers_ = 0;
  bool over_ = false;
};

}  // namespace

void judge_calls(Caller& caller, const Scenario& scenario, bool is_cluster, Report& report) {
  auto& counts = report.tally.counts;
  counts[Tally::kSeeds] = 1;
  counts[Tally::kCalls] = caller.atomic_calls().size();
  counts[Tally::kUnknownOutcomes] = static_cast<std::uint64_t>(
      std::ranges::count(caller.atomic_calls(), check::kUnanswered, &AtomicCall::ended));
  if (!scenario.needs_serial_order()) report.history = std::move(caller.history());
  // The history lacks any calls that hung, so it cannot be checked.
  if (!report.failure.empty()) return;
  if (scenario.needs_serial_order()) {
    const std::vector<AtomicCall> calls =
        is_cluster ? without_dumped_doubts(caller.atomic_calls()) : caller.atomic_calls();
    report.failure = refute_serial_order(calls, scenario.evicts);
    if (!report.failure.empty() && scenario.dumps &&
        refute_serial_order(allowing_for_undecided(calls), scenario.evicts).empty())
      report.failure.clear();
    return;
  }
  const check::Finding finding =
      check::examine(report.history, check::Deadline::clock::now() + 30s);
  if (finding.verdict != check::Verdict::kLinearizable)
    report.failure = check::describe(finding, report.history);
}

Report run_trial(std::uint64_t seed, const Constraints& constraints) {
  if (constraints.subject == Subject::kLocks) return run_lock_trial(seed, constraints);
  if (constraints.subject == Subject::kCluster || Scenario::of(seed, constraints).has_operator)
    return run_cluster_trial(seed, constraints);
  return std::make_unique<Trial>(seed, constraints)->run();
}

}  // namespace pippin::sim
