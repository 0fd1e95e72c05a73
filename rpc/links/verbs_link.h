#pragma once

#include <deque>

#include "net/socket.h"
#include "rpc/link.h"
#include "rpc/links/port.h"

namespace pippin::rpc {

/// A link over two reliable connections. Frames travel on the first, into the link's receive
/// buffers. The payloads of slices travel on the second: the receiver posts a slice's destination
/// as a receive buffer, and then tells the sender, on the first, that it is ready. No memory is
/// ever open to remote access.
///
/// A doorbell sends a chain of work requests, each a gather list. Bytes inside a region (see
/// regions.h) are sent in place, and the rest are copied through a staging buffer.
class VerbsLink final : public Link, rdma::verbs::CorePort::Receiver {
 public:
  /// `identifiers` owns the connection manager's identifiers, which must outlive the link's other
  /// RDMA resources. Parks.
  VerbsLink(CoreContext& context, const rdma_cm_id& id, std::shared_ptr<void> identifiers);
  ~VerbsLink() override { shut(); }

  const Port& port() const { return *port_; }

  /// The frame and slice queue pairs, for the caller to connect.
  std::array<ibv_qp*, 2> queue_pairs() const { return {&frames_->handle(), &slices_->handle()}; }

  /// Call once the queue pairs are connected.
  void start_receiving();

  /// The link ends when the peer closes this socket.
  void follow(net::Socket control);

  std::size_t copy_below() const override { return kKiB; }
  std::size_t send(Pieces pieces) override;
  std::size_t send_slice(Pieces pieces) override;
  void let_go() noexcept override;
  void shut() noexcept override;
  Bytes receive() override;
  std::size_t receive_slice(MutableBytes into) override;

 private:
  using Pair = rdma::verbs::CorePort::Pair;

  /// A request's `wr_id`. Receive buffer `n` has `kFirstBuffer + n`.
  enum Purpose : std::uint64_t { kSend, kReadyForSlice, kReceiveSlice, kFirstBuffer };

  void complete(const ibv_wc& completion) noexcept override;
  void lose(std::string_view why) noexcept;
  void close() noexcept;
  void check_is_up() const;
  MutableBytes buffer_of(std::uint64_t id) const;
  void offer(std::uint64_t id) noexcept;
  void recycle_delivered();

  /// Parks until `done()`. If it throws instead, the queue pairs are closed, and the device no
  /// longer touches any of the link's memory.
  void await(Time deadline, FunctionRef<bool()> done);

  /// Sends up to the size of the staging buffer, in requests of `unit` bytes, and parks until done.
  std::size_t post(const std::optional<Pair>& pair, Pieces pieces, std::size_t unit);
  void post_chain(const Pair& pair, ibv_send_wr& first);
  void add_segment(ibv_send_wr& request, Bytes part);
  std::shared_ptr<const Port::Registration> registration_if_any(Bytes part);

  CoreContext& context_;
  std::shared_ptr<void> identifiers_;
  std::shared_ptr<Port> port_;
  Mapping memory_;  // The staging buffer, and then the receive buffers.
  rdma::verbs::Owned<ibv_mr> memory_handle_;
  std::optional<Pair> frames_;  // Both are empty once the link is closed.
  std::optional<Pair> slices_;
  std::optional<net::Socket> control_;
  std::optional<runtime::Poller::Watch> hang_up_;
  std::string lost_because_;
  sched::WaitQueue news_;

  std::vector<ibv_send_wr> requests_;
  std::vector<ibv_sge> segments_;
  std::size_t staged_ = 0;
  std::vector<std::shared_ptr<const Port::Registration>> gathered_from_;
  bool may_register_ = true;
  std::uint64_t doorbells_ = 0;
  std::uint64_t completed_ = 0;
  bool peer_is_ready_ = false;

  std::deque<ibv_wc> arrivals_;
  std::optional<ibv_wc> delivered_;
  std::optional<std::size_t> slice_size_;
};

}  // namespace pippin::rpc
