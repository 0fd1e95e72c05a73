#include "rdma/verbs/device/domain.h"

#include <algorithm>
#include <array>
#include <map>

#include <pippin/size.h>

#include "base/fail.h"
#include "base/fork_guard.h"

namespace pippin::rdma::verbs {
namespace {

std::shared_ptr<ibv_pd> make_protection(ibv_context& device) {
  return own(library().ibv_alloc_pd(&device), "use the RDMA device");
}

std::shared_ptr<ibv_pd> protection_of_process(ibv_context& device) {
  static std::mutex mutex;
  const ProcessLock lock{mutex};
  auto& known = once([] { return std::map<const ibv_context*, std::weak_ptr<ibv_pd>>{}; });
  std::shared_ptr<ibv_pd> shared = known[&device].lock();
  if (!shared) known[&device] = shared = make_protection(device);
  return shared;
}

}  // namespace

Domain::Domain(ibv_context& device, std::uint8_t port, Protection protection)
    : port_{port},
      protection_{protection == Protection::kOwn ? make_protection(device)
                                                 : protection_of_process(device)} {
  check(library().ibv_query_device(&device, &abilities_), "query the RDMA device");
  ibv_td_init_attr plain{};
  thread_.reset(::ibv_alloc_td(&device, &plain));
  if (!thread_) return;
  ibv_parent_domain_init_attr both{};
  both.pd = protection_.get();
  both.td = thread_.get();
  protection_in_thread_.reset(::ibv_alloc_parent_domain(&device, &both));
}

ibv_port_attr Domain::port() const {
  ibv_port_attr state{};
  check(query_port(&device(), port_, &state), "query the RDMA port");
  return state;
}

Terms Domain::terms(int ibv_device_attr::*reads) const {
  // The connection manager's field is one byte, and 255 is reserved.
  constexpr int kMostReads = 128;
  return {.mtu = static_cast<std::uint8_t>(port().active_mtu),
          .reads = static_cast<std::uint8_t>(std::min(abilities_.*reads, kMostReads)),
          .atomics = static_cast<std::uint8_t>(abilities_.atomic_cap != IBV_ATOMIC_NONE)};
}

ibv_mr* Domain::try_to_register(MutableBytes memory, unsigned access) const {
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  return library().ibv_reg_mr_iova2(protection_.get(), memory.data(), memory.size(), address,
                                    access);
}

Owned<ibv_mr> Domain::register_memory(MutableBytes memory, unsigned access) const {
  const std::string action = fmt::format("register {} for RDMA", format_size(memory.size()));
  return own(try_to_register(memory, access), action);
}

// Relaxed ordering lets the device's PCIe writes pass each other. That is safe for a buffer that is
// read only after its completion. MANA's older drivers refuse the flag, although it is optional.
Owned<ibv_mr> Domain::register_buffer(MutableBytes memory) const {
  Owned<ibv_mr> relaxed{
      try_to_register(memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING)};
  return relaxed ? std::move(relaxed) : register_memory(memory, IBV_ACCESS_LOCAL_WRITE);
}

QueuePair Domain::make_queue_pair(ibv_cq& completions, const PairShape& shape) const {
  // A device does not report how much it can inline, so try limits from the largest down. The first
  // three fill work requests of 4, 2 and 1 cache lines.
  constexpr std::array<std::uint32_t, 4> kInlineLimits{220, 92, 28, 0};
  ibv_pd* const domain = protection_in_thread_ ? protection_in_thread_.get() : protection_.get();
  for (const std::uint32_t inline_limit : kInlineLimits) {
    const ibv_qp_cap capacity{.max_send_wr = shape.sends,
                              .max_recv_wr = shape.receives,
                              .max_send_sge = shape.segments,
                              .max_recv_sge = 1,
                              .max_inline_data = inline_limit};
    ibv_qp_init_attr_ex extended{};
    extended.qp_type = shape.type;
    extended.send_cq = extended.recv_cq = &completions;
    extended.cap = capacity;
    extended.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    extended.pd = domain;
    extended.send_ops_flags = shape.builder_opcodes;
    if (ibv_qp* const made =
            shape.builder_opcodes != 0 ? create_extended_pair(&device(), &extended) : nullptr)
      return {Owned<ibv_qp>{made}, inline_limit, library().ibv_qp_to_qp_ex(made)};

    ibv_qp_init_attr plain{nullptr, &completions, &completions, nullptr, capacity, shape.type, 0};
    if (ibv_qp* const made = library().ibv_create_qp(domain, &plain))
      return {Owned<ibv_qp>{made}, inline_limit};
  }
  const int error = errno;
  fail_to(fmt::format("create {} RDMA queue pair of depth {}",
                      shape.type == IBV_QPT_UD ? "a datagram" : "a reliable", shape.sends),
          error);
}

Owned<ibv_ah> Domain::make_address_handle(ibv_ah_attr path) const {
  return own(library().ibv_create_ah(protection_.get(), &path), "address another client");
}

}  // namespace pippin::rdma::verbs
