#pragma once

#include <cstdint>

#include "base/bytes.h"
#include "rdma/verbs/device/terms.h"
#include "rdma/verbs/ibv/owned.h"

namespace pippin::rdma::verbs {

/// What a queue pair must be able to do.
struct PairShape {
  /// The most completions that the pair can have at once. An error completes even the requests that
  /// are not signaled.
  std::uint32_t completions() const { return sends + receives; }

  ibv_qp_type type = IBV_QPT_RC;
  std::uint32_t sends = 1;
  std::uint32_t receives = 1;
  std::uint32_t segments = 1;
  /// If not 0: the `ibv_qp_create_send_ops_flags` of the verbs that are to be posted with the
  /// `ibv_wr_*` calls, where the provider has those.
  std::uint64_t builder_opcodes = 0;
};

struct QueuePair {
  Owned<ibv_qp> handle;
  std::uint32_t inline_limit = 0;  ///< The largest send that fits inline in its work request.
  ibv_qp_ex* builder = nullptr;    ///< Null if verbs must be posted with `ibv_post_send`.
};

/// One core's use of a protection domain on a device's port. If the provider supports thread
/// domains, the core's queue pairs get a dedicated doorbell register, and take no lock.
///
/// The calls that create something wait for the device's firmware, often for a millisecond, and may
/// be made on any thread.
class Domain {
 public:
  enum class Protection {
    kOfProcess,  ///< For clients, which open no memory to remote access.
    kOwn,        ///< Memory that it registers is accessible only through its own queue pairs.
  };

  /// On the port that `id` is bound to. Some identifier on that device must outlive the domain.
  Domain(const rdma_cm_id& id, Protection protection)
      : Domain{*id.verbs, id.port_num, protection} {}
  Domain(ibv_context& device, std::uint8_t port, Protection protection);

  ibv_context& device() const { return *protection_->context; }
  ibv_port_attr port() const;

  /// What the port can do now, as the requester of verbs or as their target.
  Terms terms_as_client() const { return terms(&ibv_device_attr::max_qp_init_rd_atom); }
  Terms terms_as_node() const { return terms(&ibv_device_attr::max_qp_rd_atom); }

  /// `memory` must be whole pages that hold nothing else, since a forked child may not inherit
  /// them.
  Owned<ibv_mr> register_memory(MutableBytes memory, unsigned access) const;

  /// The same for memory that only this host's verbs name.
  Owned<ibv_mr> register_buffer(MutableBytes memory) const;

  QueuePair make_queue_pair(ibv_cq& completions, const PairShape& shape) const;

  /// The longest gather list that the device takes.
  std::size_t most_segments() const { return static_cast<std::size_t>(abilities_.max_sge); }
  std::size_t most_completions() const { return static_cast<std::size_t>(abilities_.max_cqe); }

  Owned<ibv_ah> make_address_handle(ibv_ah_attr path) const;

 private:
  ibv_mr* try_to_register(MutableBytes memory, unsigned access) const;
  Terms terms(int ibv_device_attr::*reads) const;

  std::uint8_t port_;
  ibv_device_attr abilities_{};
  std::shared_ptr<ibv_pd> protection_;
  Owned<ibv_td> thread_;
  Owned<ibv_pd> protection_in_thread_;
};

}  // namespace pippin::rdma::verbs
