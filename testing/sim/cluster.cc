#include "testing/sim/cluster.h"

#include "base/fail.h"
#include "kv/cluster/map/plan.h"
#include "kv/cluster/member/checkpoints.h"

namespace pippin::sim {

using kv::cluster::ClusterUrl;

runtime::Runtime& Cluster::launch(unsigned cores, std::function<void()> main,
                                  Duration clock_error) {
  runtime::Runtime& runtime =
      simulation_.add_runtime({.cores = cores, .stack_size = 64 * kKiB}, clock_error);
  runtime.launch(mains_.emplace_back(std::move(main)));
  return *runtimes_.emplace_back(&runtime);
}

bool Cluster::check_runtimes() const {
  for (const runtime::Runtime* const runtime : runtimes_) runtime->rethrow_failure();
  return std::ranges::all_of(runtimes_, &runtime::Runtime::finished);
}

Cluster::Node& Cluster::add_node(std::uint64_t memory) {
  const std::size_t number = latest_runs().size();
  return start(fmt::format("sim://node{}", number), memory != 0 ? memory : plan_.memory,
               plan_.checkpoint_period ? std::make_shared<Disk>(number + 1) : nullptr);
}

Cluster::Node& Cluster::restart(const Node& ended) {
  return start(ended.url, ended.memory->node_state().region_size(), ended.disk);
}

Cluster::Node& Cluster::start(std::string url, std::uint64_t memory, std::shared_ptr<Disk> disk) {
  Node& node = nodes_.emplace_back(Node{
      std::move(url), std::make_shared<rdma::sim::MemoryNode>(simulation_, memory, plan_.network),
      std::move(disk)});
  simulation_.equipment(node.url) = node.memory;
  node.memory->only_for = node.agent = &launch(1, [this, &node] {
    try {
      serve(node);
    } catch (const Error&) {
      if (!node.memory->is_down) throw;
    }
    if (node.is_told_to_stop && !node.memory->is_down) stop(node);
    node.is_leaving = node.has_ended = true;
  });
  return node;
}

void Cluster::serve(Node& node) const {
  const std::unique_ptr<kv::SnapshotFolder> folder = node.disk ? node.disk->open() : nullptr;
  const rdma::NodeStart start = node.disk ? node.disk->load(*node.memory) : rdma::NodeStart{};
  const kv::cluster::AgentOptions options{
      .cluster = ClusterUrl::parse(kUrl),
      .url = node.url,
      .copies = plan_.copies,
      .lease = plan_.lease,
      .checkpoints = {folder.get(), plan_.checkpoint_period.value_or(Duration{}), false},
      .folder = start.folder,
      .partitions = plan_.partitions,
      .logs = false};
  if (plan_.free_memory && start.image == rdma::NodeStart::Image::kNone) {
    const rdma::NodeState& node_state = node.memory->node_state();
    const std::uint64_t tables = node_state.region_size() / 20 + 16 * kKiB;
    node.memory->node_state().answer(
        {}, {.kind = rdma::NodeRequest::Kind::kOpenArea,
             .size = node_state.region_size() - node_state.bytes_handed_out() - tables -
                     *plan_.free_memory,
             .name = rdma::Name{"ballast"}});
  }
  kv::NodeCheckpoints checkpoints{node.url, {}, options.checkpoints};
  if (folder) {
    checkpoints.recover(start);
    if (plan_.copies != 0) kv::cluster::prepare_to_join(options, start);
    if (node.memory->is_down) return;
    node.disk->begin_run();
  }
  node.memory->only_for = nullptr;

  Event is_to_leave;
  FiberGroup background;
  FiberGroup agent;
  if (folder) background.spawn([&] { checkpoints.run(); });
  agent.spawn([&] {
    if (plan_.copies != 0) return run_agent(options, is_to_leave, [&] { node.has_started = true; });
    node.has_started = true;
    is_to_leave.wait();
  });
  while (!node.is_leaving && !agent.wait_for(plan_.lease / 16)) {
    if (node.is_told_to_stop) is_to_leave.set();
  }
  node.is_leaving = true;
  background.cancel();
  agent.cancel();
  agent.join();
}

void Cluster::stop(Node& node) const {
  node.memory->is_down = true;
  for (rdma::sim::Link* const link : links_to(node, nullptr)) link->expel();
  sleep_for(plan_.lease / 64);
  if (node.disk && !node.has_crashed) node.disk->save(*node.memory);
}

void Cluster::crash(Node& node) {
  const auto cut = [this](const std::vector<rdma::sim::Link*>& links) {
    for (rdma::sim::Link* const link : links)
      link->cut(Duration{simulation_.random().below(1'000'000) * simulation_.random().below(2)});
  };
  node.is_leaving = node.has_crashed = node.memory->is_down = true;
  if (node.disk) node.disk->cut_power();
  cut(links_to(node, nullptr));
  etcd().cut_off.insert(node.agent);
  for (Node& other : nodes_) {
    other.memory->cut_off.insert(node.agent);
    cut(links_to(other, node.agent));
  }
}

std::vector<rdma::sim::Link*> Cluster::links_to(const Node& node, const runtime::Runtime* of) {
  std::vector<rdma::sim::Link*> links;
  for (std::size_t index = 0; node.memory->link_at(index) != nullptr; ++index) {
    rdma::sim::Link* const link = node.memory->link_at(index);
    if (of == nullptr || &link->core().runtime() == of) links.push_back(link);
  }
  return links;
}

std::vector<Cluster::Node*> Cluster::latest_runs() {
  std::vector<Node*> runs;
  for (Node& node : nodes_) {
    const auto earlier = std::ranges::find(runs, node.url, &Node::url);
    (earlier != runs.end() ? *earlier : runs.emplace_back()) = &node;
  }
  return runs;
}

kv::cluster::Map Cluster::edit(FunctionRef<void(kv::cluster::Map&)> change) {
  return edit_map(*etcd().connect(), ClusterUrl::parse(kUrl), change);
}

void Cluster::await_calm(Duration longest) {
  const auto is_calm = [this](const kv::cluster::ClusterState& state) {
    const auto is_replicated = [&](const Node& node) {
      const auto found =
          std::ranges::find(state.present, node.url, &kv::cluster::MemberStatus::url);
      return node.is_leaving ||
             (node.has_started && found != state.present.end() &&
              found->repaired == state.map->version &&
              (found->unrepaired.empty() || plan_.free_memory) && found->unreachable.empty());
    };
    return state.map && state.plan() == *state.map && state.complaints.empty() &&
           std::ssize(state.present) == std::ranges::count(nodes_, false, &Node::is_leaving) &&
           std::ranges::all_of(nodes_, is_replicated);
  };
  const auto is_up = [](const Node& node) { return node.is_leaving || node.has_started; };
  const Time deadline = Clock::now() + longest;
  for (; plan_.copies != 0 ? !is_calm(state()) : !std::ranges::all_of(nodes_, is_up);
       sleep_for(plan_.lease / 16)) {
    if (Clock::now() >= deadline)
      fail(Errc::kTimedOut,
           "no progress: the cluster does not heal although the faults have stopped");
  }
}

}  // namespace pippin::sim
