#include "rdma/verbs/datagrams.h"

#include <algorithm>
#include <mutex>
#include <numeric>

#include <pippin/runtime/blocking.h>

#include "base/fail.h"
#include "base/random.h"
#include "base/text.h"

namespace pippin::rdma::verbs {

std::shared_ptr<Datagrams> Datagrams::of(const std::shared_ptr<CorePort>& port, const Path& path) {
  const std::scoped_lock turn{port->creating_datagrams_};
  std::weak_ptr<Datagrams>& known = port->datagrams_[path.partition_index];
  std::shared_ptr<Datagrams> shared = known.lock();
  if (!shared || !shared->failure_.empty())
    known = shared = std::make_shared<Datagrams>(port, path);
  return shared;
}

// The queue key's top bit is clear, since keys with it set are reserved for privileged users.
Datagrams::Datagrams(std::shared_ptr<CorePort> port, const Path& path)
    : port_{std::move(port)},
      queue_key_{static_cast<std::uint32_t>(entropy() >> 33)},
      emptied_(kReceives),
      memory_{Mapping::of_small_pages(round_up(sizeof(Buffers), page_size()))},
      region_{port_->register_buffer(memory_.bytes())},
      pair_{*port_, *this, {.type = IBV_QPT_UD, .sends = kSends, .receives = kReceives}} {
  run_blocking([&] { make_ready(path); });
  std::iota(emptied_.begin(), emptied_.end(), 0);
  post_receives();
}

void Datagrams::make_ready(const Path& path) {
  ibv_qp_attr attributes{};
  attributes.pkey_index = path.partition_index;
  attributes.port_num = path.address.port_num;
  attributes.qkey = queue_key_;
  const auto advance = [&](ibv_qp_state state, int given) {
    attributes.qp_state = state;
    check(library().ibv_modify_qp(&pair_.handle(), &attributes, IBV_QP_STATE | given),
          "set up RDMA datagrams");
  };
  advance(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  advance(IBV_QPS_RTR, 0);
  advance(IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

ibv_ah* Datagrams::handle_for(const ibv_ah_attr& path, FunctionRef<void()> resolve) {
  Owned<ibv_ah>& handle = handles_[{std::bit_cast<Ip>(path.grh.dgid), path.dlid,
                                    path.grh.sgid_index, path.grh.traffic_class, path.sl}];
  if (handle) return handle.get();
  resolve();
  Owned<ibv_ah> made = run_blocking([&] { return domain().make_address_handle(path); });
  if (!handle) handle = std::move(made);  // Another connection may have been quicker.
  return handle.get();
}

void Datagrams::note_failure(std::string_view why) noexcept {
  if (failure_.empty()) failure_ = why;
}

void Datagrams::post_receives() noexcept {
  std::array<ibv_sge, CompletionQueue::kBurst> places;
  std::array<ibv_recv_wr, CompletionQueue::kBurst> requests;
  while (!emptied_.empty()) {
    const std::size_t count = std::min(emptied_.size(), requests.size());
    for (std::size_t i = 0; i < count; ++i, emptied_.pop_back()) {
      places[i] = {reinterpret_cast<std::uintptr_t>(&buffers().arrivals[emptied_.back()]),
                   sizeof(ibv_grh) + sizeof(Datagram), region_->lkey};
      requests[i] = {emptied_.back(), i + 1 < count ? &requests[i + 1] : nullptr, &places[i], 1};
    }
    ibv_recv_wr* refused = nullptr;
    if (const int error = ::ibv_post_recv(&pair_.handle(), requests.data(), &refused))
      note_failure(to_lower(describe_errno(error)));
  }
}

bool Datagrams::send(Label label, Destination destination, Bytes message) {
  if (sent_ - sends_completed_ == kSends || !failure_.empty()) return false;
  Datagram& datagram = buffers().departures[sent_ % kSends];
  datagram.label = label;
  std::ranges::copy(message, datagram.message.begin());

  ibv_sge bytes{reinterpret_cast<std::uintptr_t>(&datagram),
                static_cast<std::uint32_t>(sizeof(Label) + message.size()), region_->lkey};
  ibv_send_wr request{};
  request.wr_id = ++sent_;
  request.sg_list = &bytes;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  request.wr.ud = {destination.handle, destination.queue_pair, destination.queue_key};
  if (sent_ % kSendsPerCompletion == 0) request.send_flags |= IBV_SEND_SIGNALED;
  if (bytes.length <= pair_.inline_limit()) request.send_flags |= IBV_SEND_INLINE;
  ibv_send_wr* refused = nullptr;
  if (const int error = ::ibv_post_send(&pair_.handle(), &request, &refused))
    note_failure(to_lower(describe_errno(error)));
  return true;
}

void Datagrams::complete(const ibv_wc& completion) noexcept {
  constexpr std::size_t kOverhead = sizeof(ibv_grh) + sizeof(Label);
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]]
    return note_failure(library().ibv_wc_status_str(completion.status));
  if (completion.opcode == IBV_WC_SEND) {
    sends_completed_ = completion.wr_id;
    return;
  }
  const auto mailbox = mailboxes_.find(buffers().arrivals[completion.wr_id].datagram.label.bits());
  if (completion.byte_len >= kOverhead && mailbox != mailboxes_.end()) {
    mailbox->second->waiting_.push_back({completion.wr_id, completion.byte_len - kOverhead});
  } else {
    emptied_.push_back(completion.wr_id);
  }
}

Datagrams::Mailbox::Mailbox(Datagrams& datagrams, std::uint32_t tag, ClientId self)
    : datagrams_{datagrams}, tag_{tag}, self_{self} {
  datagrams_.mailboxes_[Label{tag, self}.bits()] = this;
}

Datagrams::Mailbox::~Mailbox() {
  datagrams_.mailboxes_.erase(Label{tag_, self_}.bits());
  for (const Waiting& message : waiting_) datagrams_.emptied_.push_back(message.buffer);
}

bool Datagrams::Mailbox::receive(FunctionRef<void(Bytes)> deliver) {
  datagrams_.port_->poll();
  if (!datagrams_.failure_.empty()) [[unlikely]] {
    fail(Errc::kConnectionLost,
         "a message between clients failed with \"{}\"; check the RDMA network, then connect again",
         datagrams_.failure_);
  }
  const bool has_any = !waiting_.empty();
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const auto [buffer, size] = waiting_.front();
    deliver({datagrams_.buffers().arrivals[buffer].datagram.message.data(), size});
    datagrams_.emptied_.push_back(buffer);
  }
  datagrams_.post_receives();
  return has_any;
}

bool Datagrams::Mailbox::prepare_to_sleep() noexcept {
  return waiting_.empty() && datagrams_.failure_.empty() && datagrams_.port_->prepare_to_sleep();
}

}  // namespace pippin::rdma::verbs
