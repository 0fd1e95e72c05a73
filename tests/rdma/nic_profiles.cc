// A preloaded library that makes Soft-RoCE behave like a family of real NICs. It withholds what the
// family's provider in rdma-core lacks, copies its known faults, and makes the calls that would go
// to the firmware slow.
//
// PIPPIN_TEST_NIC names the profile. If PIPPIN_TEST_NIC_LOG names a file, each such call appends a
// line to it: what was created, and the name of the calling thread.

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <string_view>
#include <thread>
#include <utility>

#include <infiniband/verbs.h>

namespace {

struct Profile {
  std::string_view name;
  ibv_transport_type transport = IBV_TRANSPORT_IB;
  std::uint32_t most_inline = 512;
  bool has_atomics = true;
  bool has_datagrams = true;
  bool has_builders = false;
  bool has_extended_queues = false;
  bool adds_nothing = false;  ///< A fetch-and-add ignores its addend.
  bool refuses_unknown_access = false;
};

constexpr std::array kProfiles{
    Profile{.name = "connectx", .has_builders = true, .has_extended_queues = true},
    Profile{.name = "broadcom", .most_inline = 96},
    Profile{.name = "old-broadcom", .most_inline = 96, .adds_nothing = true},
    Profile{.name = "e810", .most_inline = 101, .has_atomics = false, .has_extended_queues = true},
    Profile{.name = "mana",
            .most_inline = 0,
            .has_atomics = false,
            .has_datagrams = false,
            .refuses_unknown_access = true},
    Profile{.name = "efa", .transport = IBV_TRANSPORT_UNSPECIFIED},
    Profile{.name = "iwarp", .transport = IBV_TRANSPORT_IWARP},
};

std::string_view setting(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

const Profile& profile() {
  const auto* const found =
      std::ranges::find(kProfiles, setting("PIPPIN_TEST_NIC"), &Profile::name);
  if (found == kProfiles.end()) std::abort();
  return *found;
}

void call_firmware(std::string_view what) {
  std::this_thread::sleep_for(std::chrono::milliseconds{1});
  std::array<char, 16> thread{};
  ::pthread_getname_np(::pthread_self(), thread.data(), thread.size());
  std::ofstream{std::string{setting("PIPPIN_TEST_NIC_LOG")}, std::ios::app}
      << what << ' ' << thread.data() << '\n';
}

template <class Object>
Object* refuse(int error) {
  errno = error;
  return nullptr;
}

using Find = void* (*)(void*, const char*);

Find real_dlsym() { return reinterpret_cast<Find>(::dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34")); }

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define REAL(name) reinterpret_cast<decltype(&::name)>(real_dlsym()(verbs_library(), #name))

void* verbs_library() { return ::dlopen("libibverbs.so.1", RTLD_NOW); }

// Posting and polling are inline in the caller, and go through the context's table of operations.
// Every context here is Soft-RoCE's, so one copy of each original is enough.
decltype(ibv_context_ops::post_send) real_post_send = nullptr;
decltype(verbs_context::create_qp_ex) real_create_qp_ex = nullptr;
decltype(verbs_context::create_cq_ex) real_create_cq_ex = nullptr;

int post_send(ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused) {
  for (ibv_send_wr* request = first; request != nullptr; request = request->next) {
    const bool adds = request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    if ((adds || request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) && !profile().has_atomics) {
      *refused = request;
      return EINVAL;
    }
    if (adds && profile().adds_nothing) request->wr.atomic.compare_add = 0;
  }
  return real_post_send(pair, first, refused);
}

/// Returns the error, or 0.
template <class Wish>
int check_pair(const Wish& wish) {
  if (wish.qp_type == IBV_QPT_UD && !profile().has_datagrams) return EOPNOTSUPP;
  if (wish.cap.max_inline_data > profile().most_inline) return EINVAL;
  call_firmware(wish.qp_type == IBV_QPT_UD ? "UD" : "RC");
  return 0;
}

ibv_qp* create_qp_ex(ibv_context* device, ibv_qp_init_attr_ex* wish) {
  const int error = check_pair(*wish);
  if (error == 0) call_firmware("builders");
  return error != 0 ? refuse<ibv_qp>(error) : real_create_qp_ex(device, wish);
}

ibv_cq_ex* create_cq_ex(ibv_context* device, ibv_cq_init_attr_ex* wish) {
  call_firmware("CQ");
  return real_create_cq_ex(device, wish);
}

}  // namespace

// The functions that not every family has are refused to all.
extern "C" {

ibv_srq* ibv_create_srq(ibv_pd* /*pd*/, ibv_srq_init_attr* /*srq_init_attr*/) {
  return refuse<ibv_srq>(EOPNOTSUPP);
}

int ibv_resize_cq(ibv_cq* /*cq*/, int /*cqe*/) { return EOPNOTSUPP; }

ibv_device** ibv_get_device_list(int* num_devices) {
  ibv_device** const list = REAL(ibv_get_device_list)(num_devices);
  for (ibv_device** each = list; each != nullptr && *each != nullptr; ++each)
    (*each)->transport_type = profile().transport;
  return list;
}

ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* const context = REAL(ibv_open_device)(device);
  if (context == nullptr) return nullptr;
  verbs_context& extended = *verbs_get_ctx(context);
  real_post_send = std::exchange(context->ops.post_send, post_send);
  real_create_qp_ex =
      std::exchange(extended.create_qp_ex, profile().has_builders ? create_qp_ex : nullptr);
  real_create_cq_ex =
      std::exchange(extended.create_cq_ex, profile().has_extended_queues ? create_cq_ex : nullptr);
  return context;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const int error = REAL(ibv_query_device)(context, device_attr);
  if (!profile().has_atomics) device_attr->atomic_cap = IBV_ATOMIC_NONE;
  return error;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  // librdmacm makes one for itself, which Pippin does not use.
  Dl_info caller{};
  ::dladdr(__builtin_return_address(0), &caller);
  if (std::string_view{caller.dli_fname}.find("librdmacm") == std::string_view::npos)
    call_firmware("PD");
  return REAL(ibv_alloc_pd)(context);
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  call_firmware("CQ");
  return REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  const int error = check_pair(*qp_init_attr);
  return error != 0 ? refuse<ibv_qp>(error) : REAL(ibv_create_qp)(pd, qp_init_attr);
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  call_firmware("transition");
  return REAL(ibv_modify_qp)(qp, attr, attr_mask);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                         unsigned int access) {
  constexpr unsigned kKnown =
      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  if (profile().refuses_unknown_access && (access & ~kKnown) != 0) return refuse<ibv_mr>(EINVAL);
  return REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
}

// Pippin looks its functions up in the library itself, which passes over preloaded ones.
void* dlsym(void* handle, const char* name) noexcept {
  const bool is_of_verbs = std::string_view{name}.starts_with("ibv_");
  void* const preloaded = is_of_verbs ? real_dlsym()(RTLD_DEFAULT, name) : nullptr;
  return preloaded != nullptr ? preloaded : real_dlsym()(handle, name);
}

}  // extern "C"
