#include "apps/sim/cluster.h"

#include "base/fail.h"
#include "kv/cluster/plan.h"

namespace pippin::sim {

using kv::cluster::Locator;

runtime::Runtime& Cluster::launch(unsigned cores, std::function<void()> main) {
  runtime::Runtime& runtime = simulation_.add_runtime({.cores = cores, .stack_size = 64 * kKiB});
  runtime.launch(mains_.emplace_back(std::move(main)));
  return *runtimes_.emplace_back(&runtime);
}

bool Cluster::check_runtimes() const {
  for (const runtime::Runtime* const runtime : runtimes_) runtime->rethrow_failure();
  return std::ranges::all_of(runtimes_, &runtime::Runtime::finished);
}

Cluster::Node& Cluster::add_node() {
  Node& node = nodes_.emplace_back(
      Node{fmt::format("sim://node{}", nodes_.size()),
           std::make_shared<rdma::sim::MemoryNode>(simulation_, plan_.memory, plan_.network)});
  simulation_.equipment(node.url) = node.memory;
  node.agent = &launch(1, [this, &node] {
    const kv::cluster::AgentOptions options{.cluster = Locator::parse(kUrl),
                                            .url = node.url,
                                            .copies = plan_.copies,
                                            .lease = plan_.lease,
                                            .partitions = plan_.partitions,
                                            .logs = false};
    Event is_to_leave;
    FiberGroup agent;
    agent.spawn([&] { run_agent(options, is_to_leave, [] {}); });
    while (!node.is_leaving && !agent.wait_for(plan_.lease / 16)) {
      if (node.is_told_to_stop) is_to_leave.set();
    }
    node.is_leaving = true;
    agent.cancel();
    agent.join();
  });
  return node;
}

kv::cluster::Map Cluster::edit(FunctionRef<void(kv::cluster::Map&)> change) {
  return edit_map(*etcd().connect(), Locator::parse(kUrl), change);
}

void Cluster::await_calm(Duration longest) {
  const auto is_calm = [this](const kv::cluster::View& view) {
    return view.map && plan(*view.map, view.present) == *view.map &&
           std::ssize(view.present) == std::ranges::count(nodes_, false, &Node::is_leaving) &&
           std::ranges::all_of(view.present, [&](const kv::cluster::Presence& each) {
             return each.mended == view.map->epoch &&
                    !std::ranges::find(nodes_, each.url, &Node::url)->is_leaving;
           });
  };
  const Time deadline = Clock::now() + longest;
  for (; !is_calm(kv::cluster::View::read(*etcd().connect())); sleep_for(plan_.lease / 16)) {
    if (Clock::now() >= deadline)
      fail(Errc::kTimedOut,
           "no progress: the cluster does not heal although the faults have stopped");
  }
}

}  // namespace pippin::sim
