#include "testing/sim/operator.h"

namespace pippin::sim {
namespace {

using namespace std::chrono_literals;

void sleep_up_to(Duration most) {
  sleep_for(Duration{random_word() % static_cast<std::uint64_t>(most.count())});
}

}  // namespace

void Operator::tell(Tally::Event event, const std::string& what) {
  ++report_.tally.counts[event];
  report_.story += fmt::format("at {} us: {}\n", Clock::now().time_since_epoch() / 1us, what);
}

bool Operator::await_end(const Cluster::Node& node) const {
  for (const Time limit = Clock::now() + 10 * lease_; !node.has_ended && Clock::now() < limit;)
    sleep_for(lease_ / 128);
  return node.has_ended;
}

void Operator::start_again(const Cluster::Node& node) {
  const Cluster::Node& next = cluster_.restart(node);
  report_.story +=
      fmt::format("at {} us: {} starts again\n", Clock::now().time_since_epoch() / 1us, node.url);
  for (const Time limit = Clock::now() + 100 * lease_;
       !next.has_started && !next.has_ended && Clock::now() < limit;)
    sleep_for(lease_ / 128);
}

void Operator::restart(std::span<Cluster::Node* const> nodes, bool together) {
  FiberGroup each;
  for (Cluster::Node* const node : nodes) {
    each.spawn([this, node, nodes, together] {
      sleep_up_to(random_word() % 2 == 0 ? 1us : lease_ / 2);
      tell(Tally::kStops, node->url + " is told to stop");
      node->is_told_to_stop = true;
      if (!await_end(*node)) return;
      for (const Cluster::Node* const other : nodes.first(together ? nodes.size() : 0))
        await_end(*other);
      sleep_up_to(random_word() % 2 == 0 ? 1us : 2 * lease_);
      start_again(*node);
    });
  }
  each.join();
  // A node that could not stop earlier still stops as soon as it can, and then needs restarting.
  for (Cluster::Node* const node : nodes) {
    if (std::ranges::count(cluster_.latest_runs(), node) != 0 && await_end(*node))
      start_again(*node);
  }
}

void Operator::restart_all_in_turn() {
  for (Cluster::Node* const node : cluster_.latest_runs()) {
    if (!node->is_leaving && node->has_started) restart({&node, 1}, /*together=*/false);
  }
}

void Operator::cut_power() {
  tell(Tally::kPowerLosses, "every node loses power");
  for (Cluster::Node* const node : cluster_.latest_runs()) {
    if (!node->has_ended) cluster_.crash(*node);
  }
}

void Operator::start_all() {
  FiberGroup each;
  for (const Cluster::Node* const node : cluster_.latest_runs()) {
    if (!node->is_leaving) continue;
    each.spawn([this, node] {
      sleep_up_to(random_word() % 2 == 0 ? 1us : 3 * lease_);
      start_again(*node);
    });
  }
  each.join();
}

}  // namespace pippin::sim
