#include "rdma/verbs/transport.h"

#include <optional>

#include "base/fail.h"
#include "rdma/verbs/datagrams.h"
#include "rdma/verbs/send_queue.h"

namespace pippin::rdma::verbs {
namespace {

/// Throws if the connection uses another GID than `options.gid_index`. That can happen because an
/// address has a GID for each version of RoCE, and the connection manager picks between them.
void check_gid(const Path& path, const Options& options) {
  const unsigned used = path.address.grh.sgid_index;
  if (options.gid_index.value_or(used) == used) return;
  fail(Errc::kInvalidArgument,
       "this host connects from GID {0}, which has the address of GID {1} in its default version "
       "of RoCE; give --gid-index {0}, or change the default with cma_roce_mode",
       used, *options.gid_index);
}

class DeviceTransport final : public Transport {
 public:
  DeviceTransport(runtime::Core& core, std::unique_ptr<Node> node, const Invitation& invitation,
                  std::span<const Source> sources, const Options& options, const std::string& url)
      : node_{std::move(node)},
        link_{core, source_for_client(sources, options, invitation.ip), invitation.ip,
              invitation.port, sched::after(core.now(), options.timeout)},
        domain_{link_.id()} {
    const ClientId self = node_->membership().client;
    const Admission admission{invitation.token, agree(domain_.terms_as_client(), invitation.terms)};
    verbs_.emplace(core, domain_, invitation.region, options, url);
    const Path path = link_.connect(verbs_->queue_pair(), admission, options);
    check_gid(path, options);
    verbs_->try_atomics({self.index * sizeof(std::uint64_t)});

    addresses_.emplace(core, domain_, *node_, path, options.timeout);
    datagrams_.emplace(core, domain_, path, invitation.datagram_key, self);
    addresses_->publish(datagrams_->queue_pair_number());
  }

  Traits traits() const override { return {}; }
  Node& node() override { return *node_; }

  void submit(Doorbell verbs) override { verbs_->submit(verbs); }
  std::size_t reap() override { return verbs_->reap(); }

  void register_memory(MutableBytes memory) override {
    // After `abort` there is nothing to register with, and the next verb fails anyway.
    if (verbs_) verbs_->register_memory(memory);
  }

  bool send(ClientId to, Bytes message) override {
    const std::optional<AddressBook::Destination> destination = addresses_->find(to);
    if (!destination) return false;
    return destination->port == nullptr || datagrams_->send(to, *destination, message);
  }

  bool receive(FunctionRef<void(Bytes)> deliver) override { return datagrams_->receive(deliver); }

  bool prepare_to_sleep() noexcept override {
    return verbs_->prepare_to_sleep() && datagrams_->prepare_to_sleep();
  }

  // Destroy the queue pairs: one that is only moved to the error state may still touch local memory
  // while it flushes.
  void abort() noexcept override {
    verbs_.reset();
    datagrams_.reset();
  }

  void stop() noexcept override { addresses_.reset(); }

 private:
  std::unique_ptr<Node> node_;
  Link link_;
  Domain domain_;
  std::optional<SendQueue> verbs_;
  std::optional<AddressBook> addresses_;
  std::optional<Datagrams> datagrams_;
};

}  // namespace

std::unique_ptr<Transport> make_transport(runtime::Core& core, std::unique_ptr<Node> node,
                                          const Invitation& invitation,
                                          std::span<const Source> sources, const Options& options,
                                          const std::string& url) {
  return std::make_unique<DeviceTransport>(core, std::move(node), invitation, sources, options,
                                           url);
}

}  // namespace pippin::rdma::verbs
