#include "rdma/sim/memory_node.h"

#include "base/fail.h"
#include "rdma/sim/links.h"

namespace pippin::rdma::sim {
namespace {

/// A client's end of its link.
class SimulatedTransport final : public Transport, Node {
 public:
  SimulatedTransport(MemoryNode& node, std::shared_ptr<Link> link)
      : node_{node}, link_{std::move(link)}, traits_{.simulated = true} {}
  ~SimulatedTransport() override { link_->close(); }

  Traits traits() const override { return traits_; }
  Node& node() override { return *this; }
  void submit(Doorbell verbs) override {
    if (!link_->is_silent()) link_->submit(verbs);
  }
  std::size_t reap() override { return link_->reap(); }
  void register_memory(MutableBytes /*memory*/) override {}
  bool send(ClientId to, Bytes message) override {
    return link_->is_cut() || link_->send(to, message);
  }
  bool receive(FunctionRef<void(Bytes)> deliver) override { return link_->receive(deliver); }
  void abort() noexcept override { link_->close(); }

  bool prepare_to_sleep() noexcept override {
    link_->prepare_to_sleep();
    return !is_known_cut();
  }

 private:
  const Membership& membership() const override { return link_->membership(); }

  NodeReply ask(const NodeRequest& request) override {
    link_->core().scheduler().pause(link_->request_delay());
    while (link_->is_silent()) link_->core().scheduler().pause(std::chrono::milliseconds{1});
    check();
    const NodeReply reply = node_.node_state().answer(membership().client, request);
    for (Observer* const observer : node_.observers()) observer->on_request(*link_, request, reply);
    return reply;
  }

  bool is_known_cut() const { return link_->is_cut() && !link_->is_silent(); }

  void check() const override {
    if (is_known_cut()) fail(Errc::kConnectionLost, "the simulation has cut the connection");
  }

  void leave() noexcept override { link_->close(); }

  MemoryNode& node_;
  std::shared_ptr<Link> link_;
  Traits traits_;
};

Mapping map_region(std::uint64_t size) {
  check_region_size(size);
  return size < 8 * kHugePage ? Mapping::of_small_pages(size) : Mapping::of_huge_pages(size);
}

}  // namespace

MemoryNode::MemoryNode(runtime::Simulation& simulation, std::uint64_t size,
                       const Settings& settings)
    : simulation_{simulation},
      settings_{settings},
      region_{map_region(size)},
      node_state_{*this, simulation.random().next(), size, settings.max_clients} {}

Nic& MemoryNode::nic() { return nic_ ? *nic_ : nic_.emplace(settings_.nic); }

std::unique_ptr<Transport> MemoryNode::connect(runtime::Core& core) {
  using enum Settings::Network;
  if (is_down || cut_off.contains(&core.runtime()) ||
      (only_for != nullptr && only_for != &core.runtime()))
    fail(Errc::kUnavailable, "the simulation has cut the way to the memory node");
  const auto make_link = settings_.network == kModelled ? make_modelled_link
                         : settings_.network == kUnruly ? make_unruly_link
                                                        : make_instant_link;
  const Membership membership =
      node_state_.join({Name{fmt::format("simulated core {}", core.index())}, core.runtime().id()});
  const std::size_t index = membership.client.index;
  links_.resize(std::max(links_.size(), index + 1));
  links_[index] = make_link(*this, core, membership);
  return std::make_unique<SimulatedTransport>(*this, links_[index]);
}

std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& /*options*/,
                                    std::uint64_t memory) {
  runtime::Simulation& simulation = *runtime::Simulation::of_thread();
  const std::string name{url.path()};
  const Settings settings = Settings::parse(url.query());
  const auto make = [&] {
    return std::make_shared<MemoryNode>(simulation, memory != 0 ? memory : default_region_size(),
                                        settings);
  };
  if (name.empty()) return make();
  std::shared_ptr<void>& named = simulation.equipment("sim://" + name);
  if (!named) named = make();
  return std::static_pointer_cast<MemoryNode>(named);
}

}  // namespace pippin::rdma::sim
