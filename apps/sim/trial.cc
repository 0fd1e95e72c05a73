#include "apps/sim/trial.h"

#include <numeric>

#include "apps/check/checker.h"
#include "apps/sim/audit.h"
#include "apps/sim/caller.h"
#include "apps/sim/lock_trial.h"
#include "apps/sim/saboteur.h"
#include "kv/clients.h"
#include "kv/index/buckets.h"
#include "kv/index/hash_index.h"

namespace pippin::sim {
namespace {

using namespace std::chrono_literals;
using rdma::sim::MemoryNode;

constexpr std::uint64_t kRegionSize = kMiB;
constexpr Duration kLongestStorm = 1s;

/// Virtual time for all to finish once the faults have stopped.
constexpr Duration kPatience = 60s;

/// Where a key falls, as far as `kinship` cares.
std::uint64_t family_of(const kv::Key& key, Scenario::Kinship kinship, std::uint64_t index_keys) {
  if (kinship == Scenario::Kinship::kNone) return 0;
  if (kinship == Scenario::Kinship::kQueue) return scale_to(key.hash, kRegionSize / 256 / 8);
  const kv::Buckets buckets{{}, kv::hash_index_size(index_keys) / kv::Buckets::kGroupSize, key};
  return buckets.slot_at(0).offset << 8 | kv::Buckets::fingerprint_of(key);
}

class Trial {
 public:
  Trial(std::uint64_t seed, const Constraints& constraints)
      : scenario_{Scenario::of(seed, constraints)},
        simulation_{seed},
        nodes_{make_nodes()},
        keys_(nodes_.size()),
        saboteur_{nodes_, report_.tally} {
    for (const auto& node : nodes_) audits_.emplace_back(*node, report_.tally);
  }

  Report run() {
    try {
      play();
    } catch (const std::exception& error) {
      report_.failure = fmt::format("{}\n", error.what());
    }
    judge();
    report_.story = scenario_.describe() + saboteur_.log();
    report_.history = std::move(caller_.history());
    return std::move(report_);
  }

 private:
  std::vector<std::shared_ptr<MemoryNode>> make_nodes() {
    std::vector<std::shared_ptr<MemoryNode>> nodes(scenario_.memory_nodes);
    for (auto& node : nodes)
      node = std::make_shared<MemoryNode>(simulation_, kRegionSize, scenario_.network);
    return nodes;
  }

  runtime::Runtime& launch(unsigned cores, std::function<void()> main) {
    runtime::Runtime& runtime = simulation_.add_runtime({.cores = cores, .stack_size = 64 * kKiB});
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
    for (Audit& audit : audits_) audit.close_books();
  }

  void direct() {
    for (const Scenario::ComputeNode& node : scenario_.compute_nodes) prepare(node);
    saboteur_.plan(scenario_.mishaps);
    std::vector<runtime::Runtime*> workers;
    workers.reserve(scenario_.compute_nodes.size());
    for (const Scenario::ComputeNode& node : scenario_.compute_nodes) {
      workers.push_back(&launch(node.cores, [this, &node] { work(node); }));
    }
    const auto await_workers = [&](Duration limit) {
      const auto busy = [this](const runtime::Runtime* each) {
        return !each->finished() && !saboteur_.has_crashed(*each);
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
    sleep_for(scenario_.network.disorder.longest_stall + 100ms);  // Until the dead are fenced.
  }

  /// Chooses the keys of the node's store, and fills its memory if the scenario says so.
  void prepare(const Scenario::ComputeNode& user) {
    std::vector<std::string>& keys = keys_[user.memory_node];
    if (!keys.empty()) return;
    const kv::Clients clients{nodes_[user.memory_node], user.options};
    rdma::Connection& connection = clients.here().connection();
    const std::uint64_t seed = kv::Root{connection}.hash_seed();
    const bool are_fixed = kv::IndexKind::named(user.options.index).integer_keys;
    const auto family = [&](const std::string& key) {
      return are_fixed ? 0 : family_of({key, seed}, scenario_.kinship, user.options.keys);
    };
    // Each memory node has keys of its own, so that one history serves for all.
    for (std::uint64_t number = user.memory_node; keys.size() < scenario_.keys;
         number += nodes_.size()) {
      std::string key = std::to_string(number);
      if (keys.empty() || family(key) == family(keys.front())) keys.push_back(std::move(key));
    }
    if (!scenario_.free_memory) return;
    for (const Scenario::ComputeNode& other : scenario_.compute_nodes) {
      const kv::Clients with_its_areas{nodes_[user.memory_node], other.options};
    }
    const std::uint64_t left = kRegionSize - nodes_[user.memory_node]->ledger().bytes_handed_out();
    kv::open_area(connection, "ballast", left - *scenario_.free_memory);
  }

  /// A compute node's main fiber. It opens the store again whenever a connection breaks.
  void work(const Scenario::ComputeNode& node) {
    std::vector<unsigned> calls_left(std::size_t{node.cores} * node.fibers_per_core,
                                     scenario_.calls_per_fiber);
    while (!over_ && std::ranges::max(calls_left) != 0) {
      try {
        const kv::Clients clients{nodes_[node.memory_node], node.options};
        on_each_core([&] {
          FiberGroup fibers;
          for (unsigned i = 0; i < node.fibers_per_core; ++i) {
            unsigned& left = calls_left[std::size_t{this_core()} * node.fibers_per_core + i];
            fibers.spawn([&] { make_calls(clients.here(), keys_[node.memory_node], left); });
          }
          fibers.join();
        });
        count(clients.statistics());
      } catch (const Error& error) {
        if (error.code() != Errc::kConnectionLost) throw;
      }
    }
  }

  void make_calls(kv::Client& client, const std::vector<std::string>& keys, unsigned& left) {
    Random& random = runtime::Core::here().random();
    const std::uint64_t number = ++fibers_;
    for (; left != 0 && !over_; --left) {
      if (random.below(8) == 0) {
        sleep_for(
            Duration{random.below(static_cast<std::uint64_t>(scenario_.longest_rest.count()))});
      }
      const kv::Operation operation = draw_operation(random);
      const std::string& key = keys[random.below(keys.size())];
      const Caller::Reply reply =
          caller_.call(client, number, operation, key, random.below(scenario_.longest_padding));
      if (reply == Caller::Reply::kDisconnected) return;
      if (reply == Caller::Reply::kRefused) ++report_.tally.counts[Tally::kRefusedWrites];
    }
  }

  kv::Operation draw_operation(Random& random) const {
    const auto& weights = scenario_.weights;
    std::uint64_t draw = random.below(std::reduce(weights.begin(), weights.end()));
    std::size_t operation = 0;
    for (; draw >= weights[operation]; ++operation) draw -= weights[operation];
    return static_cast<kv::Operation>(operation);
  }

  void calm_down() {
    saboteur_.plan({});
    for (const auto& node : nodes_) {
      node->settings().disorder.stalls = node->settings().disorder.lost_messages = 0;
    }
  }

  void inspect(std::size_t node) {
    using enum kv::Operation;
    const auto user =
        std::ranges::find(scenario_.compute_nodes, node, &Scenario::ComputeNode::memory_node);
    kv::Options options = user->options;
    options.reclaim_timeout = 10s;
    const kv::Clients clients{nodes_[node], options};
    for (const std::string& key : keys_[node]) {
      for (const kv::Operation operation : {kGet, kErase, kGet, kInsert, kPut, kGet}) {
        const Caller::Reply reply = caller_.call(clients.here(), 0, operation, key);
        const bool is_excused =
            scenario_.free_memory && (operation == kInsert || operation == kPut);
        if (reply == Caller::Reply::kAnswered || is_excused) continue;
        fail(Errc::kTimedOut,
             "no progress: a call on key {} fails although the faults have stopped", quote(key));
      }
    }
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
  }

  void judge() {
    const check::History& history = caller_.history();
    auto& counts = report_.tally.counts;
    counts[Tally::kSeeds] = 1;
    counts[Tally::kCalls] = history.calls.size();
    counts[Tally::kUnknownOutcomes] = static_cast<std::uint64_t>(
        std::ranges::count(history.calls, check::kUnanswered, &check::Call::ended));
    const bool is_whole = report_.failure.empty();  // Calls that hang are missing from it.
    for (const Audit& audit : audits_) {
      if (!audit.violation().empty()) report_.failure += audit.violation() + '\n';
    }
    if (scenario_.is_calm && counts[Tally::kQueueTimeouts] != 0) {
      report_.failure += "a wait for a lock timed out, although there was no fault\n";
    }
    if (scenario_.is_calm && scenario_.longest_padding < kKiB &&
        counts[Tally::kRefusedWrites] != 0) {
      report_.failure += "a write was refused, although there was no fault and plenty of memory\n";
    }
    if (!is_whole) return;
    const check::Finding finding = check::examine(history, check::Deadline::clock::now() + 30s);
    if (finding.verdict != check::Verdict::kLinearizable)
      report_.failure += check::describe(finding, history);
  }

  Scenario scenario_;
  Report report_;
  Caller caller_;
  std::deque<std::function<void()>> mains_;
  runtime::Simulation simulation_;
  std::vector<std::shared_ptr<MemoryNode>> nodes_;
  std::vector<std::vector<std::string>> keys_;  // By memory node.
  std::deque<Audit> audits_;
  Saboteur saboteur_;
  std::vector<runtime::Runtime*> runtimes_;
  std::uint64_t fibers_ = 0;
  bool over_ = false;
};

}  // namespace

Report run_trial(std::uint64_t seed, const Constraints& constraints) {
  if (constraints.locks) return run_lock_trial(seed, constraints);
  return std::make_unique<Trial>(seed, constraints)->run();
}

}  // namespace pippin::sim
