#include "rdma/shm/execute.h"
#include "rdma/sim/links.h"
#include "rdma/sim/memory_node.h"

namespace pippin::rdma::sim {
namespace {

class InstantLink final : public Link {
 public:
  using Link::Link;

  void submit(Doorbell verbs) override {
    shm::execute(node().region().data(), verbs);
    for (std::size_t i = 0; i < verbs.size(); ++i) complete_at(simulation().now());
  }

  bool send(ClientId to, Bytes message) override {
    dispatch(to, message, simulation().now());
    return true;
  }

  Duration request_delay() override { return {}; }
};

}  // namespace

std::shared_ptr<Link> make_instant_link(MemoryNode& node, runtime::Core& core,
                                        const Membership& membership) {
  return std::make_shared<InstantLink>(node, core, membership);
}

}  // namespace pippin::rdma::sim
