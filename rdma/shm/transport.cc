#include "rdma/shm/transport.h"

#include "rdma/shm/execute.h"
#include "rdma/shm/mailboxes.h"

namespace pippin::rdma::shm {
namespace {

class SharedMemoryTransport final : public Transport {
 public:
  SharedMemoryTransport(runtime::Core& core, const Memory& memory, std::unique_ptr<Node> node,
                        bool outlasts_node)
      : outlasts_node_{outlasts_node},
        scheduler_{core.scheduler()},
        doorbell_{memory.region.data()},
        node_{std::move(node)},
        mailboxes_{memory.mailboxes.data(), node_->membership()},
        bell_watch_{core.poller(), mailboxes_.bell(), POLLIN, runtime::Urgency::kOnlyAsleep,
                    [this] { mailboxes_.silence_bell(); }} {}

  Traits traits() const override {
    return {.native_masked_swap = true, .is_local = true, .outlasts_node = outlasts_node_};
  }
  Node& node() override { return *node_; }

  void submit(Doorbell verbs) override {
    if (progress_ != Progress::kDone) finish();
    // It waits for a turn only if other fibers will use that turn.
    if (doorbell_.begin(verbs) && (completed_ != 0 || scheduler_.has_ready_fibers())) {
      progress_ = Progress::kJustBegun;
    } else {
      finish();
    }
  }

  std::size_t reap() override {
    if (progress_ == Progress::kDue) finish();
    if (progress_ == Progress::kJustBegun) progress_ = Progress::kDue;
    return std::exchange(completed_, 0);
  }

  bool prefetch_more() noexcept override { return doorbell_.prefetch_more(); }
  void register_memory(MutableBytes /*memory*/) override {}

  bool send(ClientId to, Bytes message) override { return mailboxes_.send(to, message); }
  bool receive(FunctionRef<void(Bytes)> deliver) override { return mailboxes_.receive(deliver); }
  bool prepare_to_sleep() noexcept override {
    return progress_ == Progress::kDone && mailboxes_.prepare_to_sleep();
  }

 private:
  enum class Progress { kDone, kJustBegun, kDue };

  void finish() {
    completed_ += doorbell_.finish();
    progress_ = Progress::kDone;
  }

  bool outlasts_node_;
  const sched::Scheduler& scheduler_;
  Progress progress_ = Progress::kDone;
  std::size_t completed_ = 0;
  SteppedDoorbell doorbell_;
  std::unique_ptr<Node> node_;
  Mailboxes mailboxes_;
  runtime::Poller::Watch bell_watch_;
};

}  // namespace

std::unique_ptr<Transport> make_transport(runtime::Core& core, const Memory& memory,
                                          std::unique_ptr<Node> node, bool outlasts_node) {
  return std::make_unique<SharedMemoryTransport>(core, memory, std::move(node), outlasts_node);
}

}  // namespace pippin::rdma::shm
