#pragma once

#include <cstdint>

#include "base/bytes.h"
#include "rdma/verbs/ibv/owned.h"
#include "rdma/verbs/terms.h"

namespace pippin::rdma::verbs {

struct QueuePair {
  Owned<ibv_qp> handle;
  std::uint32_t inline_limit = 0;  ///< The largest send that fits inline in its work request.
};

/// One core's protection domain on a device's port: memory that it registers is accessible only
/// through its own queue pairs. If the provider supports thread domains, those queue pairs get a
/// dedicated doorbell register, and take no lock.
class Domain {
 public:
  /// On the port that `id` is bound to. `id` must outlive the domain.
  explicit Domain(const rdma_cm_id& id);

  ibv_context& device() const { return *protection_->context; }
  ibv_port_attr port() const;

  /// What the port can do now, as the requester of verbs or as their target.
  Terms terms_as_client() const { return terms(&ibv_device_attr::max_qp_init_rd_atom); }
  Terms terms_as_node() const { return terms(&ibv_device_attr::max_qp_rd_atom); }

  /// `memory` must be whole pages that hold nothing else, since a forked child may not inherit
  /// them.
  Owned<ibv_mr> register_memory(MutableBytes memory, unsigned access) const;

  QueuePair make_queue_pair(ibv_qp_type type, ibv_cq& completions, std::uint32_t sends,
                            std::uint32_t receives, std::uint32_t segments = 1,
                            ibv_srq* shared_receives = nullptr) const;

  Owned<ibv_srq> make_shared_receive_queue(std::uint32_t receives) const;

  /// The longest gather list that the device takes.
  std::size_t most_segments() const;

  Owned<ibv_ah> make_address_handle(ibv_ah_attr path) const;

 private:
  ibv_device_attr abilities() const;
  Terms terms(int ibv_device_attr::*reads) const;

  std::uint8_t port_;
  Owned<ibv_pd> protection_;
  Owned<ibv_td> thread_;
  Owned<ibv_pd> protection_in_thread_;
};

}  // namespace pippin::rdma::verbs
