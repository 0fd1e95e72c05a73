#include "rdma/shm/transport.h"

#include "rdma/shm/execute.h"
#include "rdma/shm/mailboxes.h"

namespace pippin::rdma::shm {
namespace {

class SharedMemoryTransport final : public Transport {
 public:
  SharedMemoryTransport(runtime::Core& core, const Memory& memory, std::unique_ptr<Node> node,
                        Traits traits, std::unique_ptr<Permit> permit)
      : traits_{traits},
        permit_{std::move(permit)},
        incarnation_{node->membership().client.incarnation},
        permit_word_{permit_ ? permit_->word() : incarnation_},
        scheduler_{core.scheduler()},
        region_{memory.region.data()},
        doorbell_{region_},
        node_{std::move(node)},
        mailboxes_{memory.mailboxes.data(), node_->membership()},
        bell_watch_{core.poller(), mailboxes_.bell(), POLLIN, runtime::Urgency::kOnlyAsleep,
                    [this] { mailboxes_.silence_bell(); }} {
    traits_.is_local = traits_.keeps_order = true;
  }

  Traits traits() const override { return traits_; }
  Node& node() override { return *node_; }
  Mapped mapped() const override { return {region_, &permit_word_, incarnation_.load()}; }

  void check_permit() const override {
    if (permit_word_.load() != incarnation_.load(std::memory_order_relaxed)) [[unlikely]]
      permit_->report_revoked();
  }

  void submit(Doorbell verbs) override {
    if (progress_ != Progress::kDone) finish();
    // Delay execution by a turn of the loop, to let the prefetches land, only if other fibers have
    // work to do in that turn.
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
    check_permit();
    const std::size_t count = doorbell_.finish();
    check_permit();
    completed_ += count;
    progress_ = Progress::kDone;
  }

  Traits traits_;
  std::unique_ptr<Permit> permit_;
  std::atomic<std::uint16_t> incarnation_;
  const std::atomic<std::uint16_t>& permit_word_;
  const sched::Scheduler& scheduler_;
  Progress progress_ = Progress::kDone;
  std::size_t completed_ = 0;
  std::byte* region_;
  SteppedDoorbell doorbell_;
  std::unique_ptr<Node> node_;
  Mailboxes mailboxes_;
  runtime::Poller::Watch bell_watch_;
};

}  // namespace

std::unique_ptr<Transport> make_transport(runtime::Core& core, const Memory& memory,
                                          std::unique_ptr<Node> node, Transport::Traits traits,
                                          std::unique_ptr<Permit> permit) {
  return std::make_unique<SharedMemoryTransport>(core, memory, std::move(node), traits,
                                                 std::move(permit));
}

}  // namespace pippin::rdma::shm
