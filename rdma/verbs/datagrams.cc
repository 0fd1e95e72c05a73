#include "rdma/verbs/datagrams.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"

namespace pippin::rdma::verbs {

Datagrams::Datagrams(runtime::Core& core, const Domain& domain, const Path& path, DatagramKey key,
                     ClientId self)
    : key_{key},
      self_{self},
      memory_{Mapping::of_small_pages(round_up(sizeof(Buffers), page_size()))},
      region_{domain.register_memory(memory_.bytes(), IBV_ACCESS_LOCAL_WRITE)},
      completions_{core, domain.device(), kSends + kReceives},
      queue_pair_{domain.make_queue_pair(IBV_QPT_UD, completions_.handle(), kSends, kReceives)} {
  make_ready(path);
  std::array<std::uint64_t, CompletionQueue::kBurst> arrivals{};
  for (std::uint64_t first = 0; first < kReceives; first += arrivals.size()) {
    std::iota(arrivals.begin(), arrivals.end(), first);
    post_receives(arrivals);
  }
}

void Datagrams::make_ready(const Path& path) {
  ibv_qp_attr attributes{};
  attributes.pkey_index = path.partition_index;
  attributes.port_num = path.address.port_num;
  attributes.qkey = key_.queue_key;
  const auto advance = [&](ibv_qp_state state, int given) {
    attributes.qp_state = state;
    check(library().ibv_modify_qp(queue_pair_.handle.get(), &attributes, IBV_QP_STATE | given),
          "set up RDMA datagrams");
  };
  advance(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  advance(IBV_QPS_RTR, 0);
  advance(IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

void Datagrams::post_receives(std::span<const std::uint64_t> arrivals) {
  std::array<ibv_sge, CompletionQueue::kBurst> places;
  std::array<ibv_recv_wr, CompletionQueue::kBurst> requests;
  for (std::size_t i = 0; i < arrivals.size(); ++i) {
    places[i] = {reinterpret_cast<std::uintptr_t>(&buffers().arrivals[arrivals[i]]),
                 sizeof(ibv_grh) + sizeof(Datagram), region_->lkey};
    requests[i] = {arrivals[i], i + 1 < arrivals.size() ? &requests[i + 1] : nullptr, &places[i],
                   1};
  }
  ibv_recv_wr* refused = nullptr;
  check(::ibv_post_recv(queue_pair_.handle.get(), requests.data(), &refused),
        "receive messages from other clients");
}

bool Datagrams::send(ClientId to, AddressBook::Destination destination, Bytes message) {
  if (sent_ - sends_completed_ == kSends || post_error_ != 0) return false;
  Datagram& datagram = buffers().departures[sent_ % kSends];
  datagram.label = {key_.tag, to};
  std::ranges::copy(message, datagram.message.begin());

  ibv_sge bytes{reinterpret_cast<std::uintptr_t>(&datagram),
                static_cast<std::uint32_t>(sizeof(Label) + message.size()), region_->lkey};
  ibv_send_wr request{};
  request.wr_id = ++sent_;
  request.sg_list = &bytes;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  request.wr.ud = {destination.port, destination.queue_pair, key_.queue_key};
  if (sent_ % kSendsPerCompletion == 0) request.send_flags |= IBV_SEND_SIGNALED;
  if (bytes.length <= queue_pair_.inline_limit) request.send_flags |= IBV_SEND_INLINE;
  ibv_send_wr* refused = nullptr;
  post_error_ = ::ibv_post_send(queue_pair_.handle.get(), &request, &refused);
  return true;
}

bool Datagrams::receive(FunctionRef<void(Bytes)> deliver) {
  constexpr std::size_t kOverhead = sizeof(ibv_grh) + sizeof(Label);
  check(post_error_, "send a message to another client");
  std::array<std::uint64_t, CompletionQueue::kBurst> emptied;
  std::size_t count = 0;
  for (const ibv_wc& completion : completions_.poll()) {
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
      fail(Errc::kConnectionLost,
           "a message between clients failed with \"{}\"; check the RDMA network, then open the "
           "store again",
           library().ibv_wc_status_str(completion.status));
    }
    if (completion.opcode == IBV_WC_SEND) {
      sends_completed_ = completion.wr_id;
      continue;
    }
    const Datagram& datagram = buffers().arrivals[completion.wr_id].datagram;
    if (completion.byte_len >= kOverhead && datagram.label == Label{key_.tag, self_}) {
      deliver({datagram.message.data(), completion.byte_len - kOverhead});
    }
    emptied[count++] = completion.wr_id;
  }
  if (count != 0) post_receives({emptied.data(), count});
  return count != 0;
}

}  // namespace pippin::rdma::verbs
