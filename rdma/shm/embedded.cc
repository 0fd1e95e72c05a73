#include "rdma/shm/embedded.h"

#include <mutex>

#include "net/handshake.h"
#include "rdma/node/node_state.h"
#include "rdma/shm/mailboxes.h"
#include "rdma/shm/transport.h"
#include "runtime/machine.h"

namespace pippin::rdma::shm {
namespace {

/// An embedded node has no CPU of its own, so its clients access the node state under a mutex.
struct SharedNodeState {
  std::mutex mutex;
  NodeState node_state;
};

class EmbeddedNode final : public Node {
 public:
  explicit EmbeddedNode(SharedNodeState& shared) : shared_{shared} {
    const std::scoped_lock lock{shared_.mutex};
    membership_ = shared_.node_state.join(net::this_process());
  }

  const Membership& membership() const override { return membership_; }

  NodeReply ask(const NodeRequest& request) override {
    const std::scoped_lock lock{shared_.mutex};
    return shared_.node_state.answer(membership_.client, request);
  }

  void check() const override {}

  void leave() noexcept override {
    const std::scoped_lock lock{shared_.mutex};
    shared_.node_state.leave(membership_.client);
  }

 private:
  SharedNodeState& shared_;
  Membership membership_;
};

class EmbeddedFabric final : public Fabric, private NodeState::Host {
 public:
  EmbeddedFabric(std::uint64_t size, std::uint32_t clients)
      : memory_{Mapping::of_huge_pages(size, runtime::interleave_over_numa_nodes),
                Mapping::of_small_pages(Mailboxes::size_for(clients))},
        shared_{{}, NodeState{*this, entropy(), size, clients}} {}

  void prefault() {
    is_prefaulted_ = true;
    for (std::size_t at = 0; at < memory_.region.size(); at += page_size()) {
      if (at % kHugePage == 0) sched::Scheduler::here().yield();
      memory_.region.data()[at] = {};
    }
  }

  /// Opening a store touches both ends of the region: the heap at the start, and the areas at the
  /// end. Small pages there keep an almost empty store from committing huge pages.
  void begin_with_small_pages() const {
    memory_.region.begin_with_small_pages(0);
    memory_.region.begin_with_small_pages(memory_.region.size() - 1);
  }

  std::unique_ptr<Transport> connect(runtime::Core& core) override {
    return make_transport(core, memory_, std::make_unique<EmbeddedNode>(shared_),
                          {.is_embedded = true});
  }

 private:
  void zero(Extent extent) override {
    std::memset(memory_.region.data() + extent.start.offset, 0, extent.size);
  }

  void release(Extent extent) override {
    const Extent pages = huge_pages_in(extent);
    if (!is_prefaulted_) memory_.region.release(pages.start.offset, pages.size);
  }

  bool is_prefaulted_ = false;
  Memory memory_;
  SharedNodeState shared_;
};

}  // namespace

std::unique_ptr<Fabric> make_embedded_node(std::uint64_t size, std::uint32_t clients,
                                           bool prefault) {
  if (size == 0) {
    size = default_region_size();
  } else {
    check_region_size(size);
  }
  auto fabric = std::make_unique<EmbeddedFabric>(size, clients);
  prefault ? fabric->prefault() : fabric->begin_with_small_pages();
  return fabric;
}

}  // namespace pippin::rdma::shm
