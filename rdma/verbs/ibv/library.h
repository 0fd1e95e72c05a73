#pragma once

#include <cstdint>

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "base/shared_library.h"

namespace pippin::rdma::verbs {

/// The functions of libibverbs and librdmacm. The verbs that post and poll are not among them:
/// those are inline, and call the device's driver directly.
struct Library {
  /// librdmacm depends on libibverbs, so one handle finds the functions of both.
  SharedLibrary library{"librdmacm.so.1", "rdma-core, which verbs:// needs",
                        "librdmacm1 ibverbs-providers"};
  PIPPIN_IMPORT(_ibv_query_gid_ex);
  PIPPIN_IMPORT(ibv_ack_cq_events);
  PIPPIN_IMPORT(ibv_alloc_pd);
  PIPPIN_IMPORT(ibv_close_device);
  PIPPIN_IMPORT(ibv_create_ah);
  PIPPIN_IMPORT(ibv_create_comp_channel);
  PIPPIN_IMPORT(ibv_create_cq);
  PIPPIN_IMPORT(ibv_create_qp);
  PIPPIN_IMPORT(ibv_dealloc_pd);
  PIPPIN_IMPORT(ibv_dereg_mr);
  PIPPIN_IMPORT(ibv_destroy_ah);
  PIPPIN_IMPORT(ibv_destroy_comp_channel);
  PIPPIN_IMPORT(ibv_destroy_cq);
  PIPPIN_IMPORT(ibv_destroy_qp);
  PIPPIN_IMPORT(ibv_fork_init);
  PIPPIN_IMPORT(ibv_free_device_list);
  PIPPIN_IMPORT(ibv_get_cq_event);
  PIPPIN_IMPORT(ibv_get_device_list);
  PIPPIN_IMPORT(ibv_get_device_name);
  PIPPIN_IMPORT(ibv_modify_qp);
  PIPPIN_IMPORT(ibv_open_device);
  PIPPIN_IMPORT(ibv_qp_to_qp_ex);
  PIPPIN_IMPORT(ibv_query_device);
  PIPPIN_IMPORT(ibv_reg_mr_iova2);
  PIPPIN_IMPORT(ibv_wc_status_str);
  PIPPIN_IMPORT(ibv_query_port);
  PIPPIN_IMPORT(rdma_accept);
  PIPPIN_IMPORT(rdma_ack_cm_event);
  PIPPIN_IMPORT(rdma_bind_addr);
  PIPPIN_IMPORT(rdma_connect);
  PIPPIN_IMPORT(rdma_create_event_channel);
  PIPPIN_IMPORT(rdma_create_id);
  PIPPIN_IMPORT(rdma_destroy_event_channel);
  PIPPIN_IMPORT(rdma_destroy_id);
  PIPPIN_IMPORT(rdma_establish);
  PIPPIN_IMPORT(rdma_event_str);
  PIPPIN_IMPORT(rdma_get_cm_event);
  PIPPIN_IMPORT(rdma_get_src_port);
  PIPPIN_IMPORT(rdma_init_qp_attr);
  PIPPIN_IMPORT(rdma_listen);
  PIPPIN_IMPORT(rdma_reject);
  PIPPIN_IMPORT(rdma_resolve_addr);
  PIPPIN_IMPORT(rdma_resolve_route);
  PIPPIN_IMPORT(rdma_set_option);
};

/// Loads the libraries on the first call. Throws `Errc::kUnavailable` if they are not installed.
const Library& library();

// Replacements for `ibv_query_port`, `ibv_query_gid_ex` and `ibv_create_qp_ex`. The header's
// versions are inline, but would make the program link against libibverbs.

inline int query_port(ibv_context* device, std::uint8_t port, ibv_port_attr* state) {
  return (library().ibv_query_port)(device, port, reinterpret_cast<_compat_ibv_port_attr*>(state));
}

inline int query_gid(ibv_context* device, std::uint8_t port, unsigned index, ibv_gid_entry* entry) {
  return library()._ibv_query_gid_ex(device, port, index, entry, 0, sizeof *entry);
}

inline ibv_qp* create_extended_pair(ibv_context* device, ibv_qp_init_attr_ex* wish) {
  const verbs_context* const provider = verbs_get_ctx_op(device, create_qp_ex);
  return provider != nullptr ? provider->create_qp_ex(device, wish) : nullptr;
}

}  // namespace pippin::rdma::verbs
