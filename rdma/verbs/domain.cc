#include "rdma/verbs/domain.h"

#include <algorithm>
#include <array>

#include <pippin/size.h>

#include "base/fail.h"

namespace pippin::rdma::verbs {

Domain::Domain(const rdma_cm_id& id)
    : port_{id.port_num},
      protection_{own(library().ibv_alloc_pd(id.verbs), "use the RDMA device")} {
  ibv_td_init_attr plain{};
  thread_.reset(::ibv_alloc_td(id.verbs, &plain));
  if (!thread_) return;
  ibv_parent_domain_init_attr both{};
  both.pd = protection_.get();
  both.td = thread_.get();
  protection_in_thread_.reset(::ibv_alloc_parent_domain(id.verbs, &both));
}

ibv_port_attr Domain::port() const {
  ibv_port_attr state{};
  check(query_port(&device(), port_, &state), "query the RDMA port");
  return state;
}

ibv_device_attr Domain::abilities() const {
  ibv_device_attr known{};
  check(library().ibv_query_device(&device(), &known), "query the RDMA device");
  return known;
}

std::size_t Domain::most_segments() const { return static_cast<std::size_t>(abilities().max_sge); }

Terms Domain::terms(int ibv_device_attr::*reads) const {
  // The connection manager's field is one byte, and 255 is reserved.
  constexpr int kMostReads = 128;
  const ibv_device_attr known = abilities();
  return {.mtu = static_cast<std::uint8_t>(port().active_mtu),
          .reads = static_cast<std::uint8_t>(std::min(known.*reads, kMostReads)),
          .atomics = static_cast<std::uint8_t>(known.atomic_cap != IBV_ATOMIC_NONE)};
}

Owned<ibv_mr> Domain::register_memory(MutableBytes memory, unsigned access) const {
  const std::string action = fmt::format("register {} for RDMA", format_size(memory.size()));
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  return own(
      library().ibv_reg_mr_iova2(protection_.get(), memory.data(), memory.size(), address, access),
      action);
}

QueuePair Domain::make_queue_pair(ibv_qp_type type, ibv_cq& completions, std::uint32_t sends,
                                  std::uint32_t receives, std::uint32_t segments,
                                  ibv_srq* shared_receives) const {
  // A device does not report how much it can inline, so try limits from the largest down. The first
  // three fill work requests of 4, 2 and 1 cache lines.
  constexpr std::array<std::uint32_t, 4> kInlineLimits{220, 92, 28, 0};
  ibv_pd* const domain = protection_in_thread_ ? protection_in_thread_.get() : protection_.get();
  for (const std::uint32_t inline_limit : kInlineLimits) {
    ibv_qp_init_attr wish{};
    wish.qp_type = type;
    wish.send_cq = wish.recv_cq = &completions;
    wish.srq = shared_receives;
    wish.cap = {.max_send_wr = sends,
                .max_recv_wr = receives,
                .max_send_sge = segments,
                .max_recv_sge = 1,
                .max_inline_data = inline_limit};
    if (ibv_qp* const made = library().ibv_create_qp(domain, &wish)) {
      return {Owned<ibv_qp>{made}, inline_limit};
    }
  }
  const int error = errno;
  fail_to(fmt::format("create an RDMA queue pair of depth {}", sends), error);
}

Owned<ibv_srq> Domain::make_shared_receive_queue(std::uint32_t receives) const {
  ibv_srq_init_attr wish{nullptr, {.max_wr = receives, .max_sge = 1, .srq_limit = 0}};
  return own(library().ibv_create_srq(protection_.get(), &wish),
             "create a shared RDMA receive queue");
}

Owned<ibv_ah> Domain::make_address_handle(ibv_ah_attr path) const {
  return own(library().ibv_create_ah(protection_.get(), &path), "address another client");
}

}  // namespace pippin::rdma::verbs
