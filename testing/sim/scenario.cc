#include "testing/sim/scenario.h"

#include <initializer_list>

#include "kv/sync/policy.h"

namespace pippin::sim {
namespace {

using namespace std::chrono_literals;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_{Random{seed}.next()} {}

  unsigned from(unsigned least, unsigned most) {
    return least + static_cast<unsigned>(random_.below(most - least + 1));
  }
  bool one_in(unsigned count) { return random_.below(count) == 0; }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[random_.below(choices.size())];
  }
  template <class T>
  const T& among(const std::vector<T>& choices) {
    return choices[random_.below(choices.size())];
  }

 private:
  Random random_;
};

std::string draw_policy(Dice& dice) {
  // Favor the policies that have the most ways to go wrong.
  if (dice.one_in(3)) return dice.among({"auto", "cider+always", "cider+always+combine"});
  const kv::PolicyKind& kind = dice.among(kv::Policies::all());
  std::string name{kind.name};
  if (dice.one_in(2)) name += "+combine";
  if (dice.one_in(4)) name += "+absorb";
  if (dice.one_in(2) && !kind.own_option.empty()) name += fmt::format("+{}", kind.own_option);
  return name;
}

void draw_compute_nodes(Scenario& scenario, Dice& dice, const Constraints& constraints) {
  const std::string_view index = dice.among(kv::Indexes::all()).name;
  const bool mixed = dice.one_in(4);
  std::string policy = draw_policy(dice);
  const bool has_two_stores = dice.one_in(8);
  const bool is_small = scenario.needs_serial_order();
  for (unsigned count = dice.from(2, is_small ? 3 : 4); count != 0; --count) {
    kv::Options options{.name = has_two_stores && count % 2 == 0 ? "other" : "default",
                        .index = constraints.index.empty() ? std::string{index} : constraints.index,
                        .keys = 512,
                        .evict = scenario.evicts,
                        .sync = constraints.sync.empty() ? policy : constraints.sync,
                        .queue_timeout = scenario.is_calm ? 10s : dice.among({1ms, 1ms, 5ms}),
                        .reclaim_timeout = scenario.is_calm ? 10s : 50ms,
                        .cache_bytes = dice.among<std::size_t>({0, 256, 4 * kKiB, 4 * kKiB}),
                        .fabric = {.queue_depth = dice.among({1U, 3U, 128U, 128U}),
                                   .doorbell_batch = dice.among({1U, 32U})}};
    scenario.compute_nodes.push_back({dice.from(1, 2), dice.from(1, is_small ? 2 : 4),
                                      count % scenario.memory_nodes, std::move(options)});
    if (mixed) policy = draw_policy(dice);
  }
}

void draw_workload(Scenario& scenario, Dice& dice) {
  using enum Scenario::KeyCollisions;
  scenario.keys = dice.among({1U, 1U, 2U, 2U, 3U, 6U});
  scenario.collisions = dice.among({kNone, kQueue, kBucketAndFingerprint});
  for (unsigned& weight : scenario.weights) weight = dice.among({0U, 1U, 1U, 3U, 8U});
  scenario.weights[static_cast<std::size_t>(kv::Operation::kGet)] += 1;
  scenario.weights[static_cast<std::size_t>(kv::Operation::kPut)] += dice.among({0U, 1U, 8U});
  scenario.calls_per_fiber = dice.from(5, 40);
  scenario.longest_padding = dice.among({0U, 0U, 0U, 100U, 5'000U});
  scenario.longest_rest = dice.among<Duration>({0us, 100us, 1ms, 8ms});
  scenario.other_keys = dice.among({0U, 0U, 0U, 0U, 30U, 200U});
  scenario.scans = dice.one_in(4);
  scenario.batches = dice.one_in(4);
  scenario.compacts = dice.one_in(4);
  scenario.poisons = dice.one_in(2);

  const bool is_rich = dice.one_in(2);
  scenario.transacts = is_rich && !dice.one_in(3);
  scenario.expires = is_rich && dice.one_in(3);
  scenario.evicts = is_rich && dice.one_in(8);
  if (!is_rich) scenario.weights[static_cast<std::size_t>(kv::Operation::kCompareAndSet)] = 0;
  if (!scenario.expires) scenario.weights[static_cast<std::size_t>(kv::Operation::kExpire)] = 0;
}

void draw_operation(Scenario& scenario, Dice& dice, const Constraints& constraints) {
  const auto allows = [&](Fault fault) {
    return !scenario.is_calm && constraints.faults[static_cast<std::size_t>(fault)];
  };
  const bool is_cluster = constraints.subject == Subject::kCluster;
  if (constraints.subject == Subject::kLocks) return;
  scenario.dumps = dice.one_in(is_cluster ? 4 : 6);
  scenario.has_operator =
      dice.one_in(24) && !is_cluster && (allows(Fault::kStop) || allows(Fault::kPower));
  scenario.has_data_folders = !dice.one_in(is_cluster ? 2 : 4);
  scenario.loses_power = !dice.one_in(3) && allows(Fault::kPower) &&
                         (scenario.has_operator || (is_cluster && scenario.has_data_folders));
  scenario.has_unequal_nodes = dice.one_in(3);
}

// Makes the same random draws whichever faults are allowed, so that disabling one fault changes
// little else in the scenario.
void draw_faults(Scenario& scenario, Dice& dice, const Constraints& constraints) {
  const auto allows = [&](Fault fault) {
    return !scenario.is_calm && constraints.faults[static_cast<std::size_t>(fault)];
  };
  rdma::sim::Disorder& disorder = scenario.network.disorder;
  disorder = {.jitter = dice.among<Duration>({2us, 20us, 100us}),
              .stalls = dice.among({0U, 2U, 20U}) * (allows(Fault::kDelay) ? 1 : 0),
              .longest_stall = dice.among<Duration>({300us, 3ms, 10ms}),
              .torn_transfers = dice.among({0U, 100U, 700U}),
              .lost_messages = dice.among({0U, 0U, 30U}) * (allows(Fault::kLoss) ? 1 : 0),
              .refused_messages = dice.among({0U, 100U})};
  const std::uint64_t free_memory = dice.from(1, 64) * kKiB;
  if ((dice.one_in(8) || scenario.evicts) && allows(Fault::kFull))
    scenario.free_memory = free_memory;

  const bool loses_clients = dice.one_in(2);
  for (unsigned count = dice.from(0, 6); count != 0; --count) {
    const Fault fault = dice.among({Fault::kPause, Fault::kPause, Fault::kBreak, Fault::kCrash});
    const auto cue = dice.one_in(2) ? InjectedFault::Cue::kAnyTime
                                    : static_cast<InjectedFault::Cue>(dice.from(1, 4));
    const auto unit = dice.among<Duration>({1us, 100us, 800us});
    const InjectedFault injected{
        .fault = loses_clients ? fault : Fault::kPause,
        .cue = cue,
        .occasion = dice.from(0, cue == InjectedFault::Cue::kAnyTime ? 2'000 : 12),
        .steps = dice.from(0, 7),
        .length = unit * dice.from(0, 100)};
    if (allows(injected.fault)) scenario.injected_faults.push_back(injected);
  }
  if (constraints.subject == Subject::kLocks) return;

  disorder.slow_writes = dice.among({0U, 0U, 0U, 900U}) * (allows(Fault::kDelay) ? 1 : 0);
  for (unsigned count = dice.among({0U, 0U, 1U, 6U}); count != 0; --count) {
    const bool outlasts_every_timeout = dice.one_in(4);
    const InjectedFault pause{
        .fault = Fault::kPause,
        .cue = dice.one_in(4) ? InjectedFault::Cue::kAnyTime : InjectedFault::Cue::kWaking,
        .occasion = dice.from(0, 20),
        .steps = dice.from(0, 7),
        .length = outlasts_every_timeout ? 700ms : 6ms};
    if (allows(Fault::kPause)) scenario.injected_faults.push_back(pause);
  }
  for (Scenario::ComputeNode& node : scenario.compute_nodes)
    node.clock_error =
        dice.among<Duration>({0h, 0h, 0h, 2h, -2h}) * (allows(Fault::kClock) ? 1 : 0);
}

/// Turns the scenario into one where a hand-over's hint is late while others keep writing its key.
void slow_down_hand_overs(Scenario& scenario) {
  scenario.keys = 1;
  scenario.weights = {};
  scenario.weights[static_cast<std::size_t>(kv::Operation::kModify)] = 1;
  scenario.calls_per_fiber = 60;
  scenario.longest_padding = 0;
  scenario.longest_rest = 8ms;
  scenario.network.disorder.slow_messages = 300;
  scenario.network.disorder.longest_stall = 10ms;
  for (Scenario::ComputeNode& node : scenario.compute_nodes) {
    node.options.sync = &node == &scenario.compute_nodes.back() ? "optimistic" : "cider+always";
    node.options.queue_timeout = 30ms;
  }
}

}  // namespace

Scenario Scenario::of(std::uint64_t seed, const Constraints& constraints) {
  using Network = rdma::sim::Settings::Network;
  Dice dice{seed};
  Scenario scenario;
  scenario.memory_nodes = dice.one_in(16) ? 2 : 1;
  scenario.network.network = dice.one_in(16) ? Network::kModelled : Network::kUnruly;
  scenario.network.max_clients = 64;
  scenario.is_calm = dice.one_in(12);
  draw_workload(scenario, dice);
  Dice other_dice{~seed};
  draw_operation(scenario, other_dice, constraints);
  draw_compute_nodes(scenario, dice, constraints);
  draw_faults(scenario, dice, constraints);
  scenario.only_transacts = scenario.transacts && other_dice.one_in(3);
  const bool may_delay =
      !scenario.is_calm && constraints.faults[static_cast<std::size_t>(Fault::kDelay)];
  if (other_dice.one_in(32) && may_delay && constraints.subject == Subject::kStore &&
      constraints.sync.empty() && !scenario.needs_serial_order())
    slow_down_hand_overs(scenario);
  return scenario;
}

std::string Scenario::describe() const {
  const bool modelled = network.network == rdma::sim::Settings::Network::kModelled;
  std::string text = fmt::format(
      "{} index; keys: {} and {} others; {} network{}{}{}{}{}{}\n", compute_nodes[0].options.index,
      keys, other_keys, modelled ? "modelled" : "unruly", free_memory ? "; memory nearly full" : "",
      std::string{transacts ? "; transactions" : ""} + (batches ? "; pipelines" : ""),
      expires ? "; expiry" : "", evicts ? "; eviction" : "", compacts ? "; compaction" : "",
      dumps ? "; dumps" : "");
  for (std::size_t i = 0; i < compute_nodes.size(); ++i) {
    const ComputeNode& node = compute_nodes[i];
    text += fmt::format(
        "compute node {}: {}; cores: {}; fibers on each: {}; store {} of memory node {}{}\n", i,
        node.options.sync, node.cores, node.fibers_per_core, node.options.name, node.memory_node,
        node.clock_error != Duration{} ? "; a wrong clock" : "");
  }
  return text;
}

}  // namespace pippin::sim
