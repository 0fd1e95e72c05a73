#pragma once

#include <cerrno>
#include <memory>
#include <string_view>

#include "rdma/verbs/ibv/library.h"

namespace pippin::rdma::verbs {

struct Release {
  void operator()(ibv_ah* handle) const { library().ibv_destroy_ah(handle); }
  void operator()(ibv_comp_channel* channel) const { library().ibv_destroy_comp_channel(channel); }
  void operator()(ibv_context* device) const { library().ibv_close_device(device); }
  void operator()(ibv_cq* queue) const { library().ibv_destroy_cq(queue); }
  void operator()(ibv_device** list) const { library().ibv_free_device_list(list); }
  void operator()(ibv_mr* region) const { library().ibv_dereg_mr(region); }
  void operator()(ibv_pd* domain) const { library().ibv_dealloc_pd(domain); }
  void operator()(ibv_qp* pair) const { library().ibv_destroy_qp(pair); }
  void operator()(ibv_td* domain) const { ::ibv_dealloc_td(domain); }
  void operator()(rdma_cm_id* id) const { library().rdma_destroy_id(id); }
  void operator()(rdma_event_channel* channel) const {
    library().rdma_destroy_event_channel(channel);
  }
};

/// Owns an object of libibverbs or librdmacm. Destroy it before the object it was created from.
template <class Object>
using Owned = std::unique_ptr<Object, Release>;

/// Throws `Errc::kUnavailable` for an `errno` value: "cannot `action`: ...", with the likely
/// remedy.
[[noreturn]] void fail_to(std::string_view action, int error);

/// Takes ownership of the object that a call returned, or throws if it is null.
template <class Object>
Owned<Object> own(Object* made, std::string_view action) {
  if (made == nullptr) fail_to(action, errno);
  return Owned<Object>{made};
}

/// Throws unless a call returned 0. Some return the error, and others -1 with `errno` set.
inline void check(int result, std::string_view action) {
  if (result != 0) fail_to(action, result > 0 ? result : errno);
}

/// Makes reading an event channel fail with `EAGAIN` instead of blocking the core.
void make_non_blocking(int fd);

}  // namespace pippin::rdma::verbs
