#include "rdma/verbs/transport.h"

#include <optional>

#include "base/fail.h"
#include "rdma/verbs/address_book.h"

namespace pippin::rdma::verbs {
namespace {

class DeviceTransport final : public Transport {
 public:
  DeviceTransport(std::unique_ptr<RemoteNode> node, std::shared_ptr<NodeLink> link)
      : node_{std::move(node)}, link_{std::move(link)}, verbs_{link_->verbs()} {}
  ~DeviceTransport() override { abort(); }

  void start_messages(runtime::Core& core, std::uint32_t tag, Duration timeout) {
    datagrams_ = Datagrams::of(link_->port(), link_->path());
    mailbox_.emplace(*datagrams_, tag, node_->membership().client);
    addresses_.emplace(core, *datagrams_, *node_, link_->path(), timeout).publish();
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
    require(mailbox_.has_value(), "the clients of a plain node exchange no messages");
    const std::optional<AddressBook::Destination> destination = addresses_->find(to);
    if (!destination) return false;
    return destination->handle == nullptr || mailbox_->send(to, *destination, message);
  }

  bool receive(FunctionRef<void(Bytes)> deliver) override {
    return mailbox_ && mailbox_->receive(deliver);
  }

  bool prepare_to_sleep() noexcept override {
    return verbs_->prepare_to_sleep() && (!mailbox_ || mailbox_->prepare_to_sleep());
  }

  void abort() noexcept override {
    if (verbs_ && verbs_->is_idle()) node_->tell({.kind = NodeRequest::Kind::kDetach});
    verbs_.reset();
    mailbox_.reset();
  }

  void stop() noexcept override { addresses_.reset(); }

 private:
  std::unique_ptr<RemoteNode> node_;
  std::shared_ptr<NodeLink> link_;
  std::optional<SendQueue::Lane> verbs_;
  std::shared_ptr<Datagrams> datagrams_;
  std::optional<Datagrams::Mailbox> mailbox_;
  std::optional<AddressBook> addresses_;
};

}  // namespace

std::unique_ptr<Transport> make_transport(runtime::Core& core, std::unique_ptr<RemoteNode> node,
                                          std::shared_ptr<NodeLink> link,
                                          const Invitation& invitation, Duration timeout) {
  auto transport = std::make_unique<DeviceTransport>(std::move(node), std::move(link));
  if (invitation.is_plain == 0) transport->start_messages(core, invitation.datagram_tag, timeout);
  return transport;
}

}  // namespace pippin::rdma::verbs
