#include <liburing.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fail.h"
#include "runtime/core.h"
#include "runtime/reactor.h"

namespace pippin::runtime {
namespace {

/// Returns 0 or an `errno`. The queues are small because they count as locked memory; completions
/// that do not fit wait in the kernel.
int set_up_ring(io_uring& ring) {
  constexpr unsigned kSubmissions = 512;
  constexpr unsigned kCompletions = 4096;
  constexpr unsigned kNeeded = IORING_FEAT_NODROP | IORING_FEAT_FAST_POLL | IORING_FEAT_EXT_ARG;

  // From Linux 6.1, the kernel finishes requests only when asked, instead of interrupting a fiber.
  constexpr unsigned kOnDemand = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                                 IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL;
  int error = 0;
  for (const unsigned flags : {kOnDemand, 0U}) {
    io_uring_params parameters{};
    parameters.flags = flags | IORING_SETUP_CQSIZE;
    parameters.cq_entries = kCompletions;
    error = -::io_uring_queue_init_params(kSubmissions, &ring, &parameters);
    if (error != 0) continue;
    if ((parameters.features & kNeeded) == kNeeded) return 0;
    ::io_uring_queue_exit(&ring);
    return ENOSYS;
  }
  return error;
}

/// The reactor on io_uring. Fibers queue their requests and park, and the loop submits all the
/// requests of a turn with one system call.
class Uring final : public Reactor {
 public:
  Uring(Core& core, const io_uring& ring) : scheduler_{core.scheduler()}, ring_{ring} {}
  ~Uring() override { ::io_uring_queue_exit(&ring_); }

  std::string_view name() const override { return "io_uring"; }

  long perform(const IoRequest& request, IoHistory& history, Time deadline) override {
    long result = submit_and_wait(request, history, deadline);
    // Older kernels return EAGAIN for a non-blocking socket instead of waiting for it.
    while (result == -EAGAIN && !request.is_for_file()) [[unlikely]] {
      using enum IoRequest::Kind;
      const IoRequest readiness{request.is_inbound() ? kAwaitReadable : kAwaitWritable, request.fd};
      result = submit_and_wait(readiness, history, deadline);
      if (result >= 0) result = request.attempt();
    }
    return result;
  }

  // The kernel can leave IORING_SQ_TASKRUN set with nothing to do, until the next completion. So a
  // call that submits and reaps nothing does not count as work, or the flag would keep the core
  // awake. Sleeping is safe: `sleep` runs the kernel's deferred work, and returns at once if that
  // completes a request.

  bool poll() noexcept override {
    const bool submitted = needs_kernel() && enter() > 0;
    return reap() || submitted;
  }

  bool prepare_to_sleep() noexcept override { return ::io_uring_cq_ready(&ring_) == 0; }

  /// Implements `Poller::Sleep`. The core must sleep in io_uring itself, because the kernel's
  /// deferred work does not wake a `poll` on the ring.
  bool sleep(int others, Duration longest) {
    if (std::exchange(others_.done, false)) {
      io_uring_sqe& entry = next_entry();
      ::io_uring_prep_poll_add(&entry, others, POLLIN);
      ::io_uring_sqe_set_data(&entry, &others_);
    }
    if (::io_uring_sq_ready(&ring_) != 0) enter();
    // If the kernel is short of memory for a submission, the next turn tries again.
    if (::io_uring_sq_ready(&ring_) == 0) await_completion(longest);
    reap();
    return others_.done;
  }

 private:
  struct Completion {
    sched::FiberState* fiber;
    bool done = false;
    int result = 0;
  };

  [[gnu::always_inline]] long submit_and_wait(const IoRequest& request, IoHistory& history,
                                              Time deadline) {
    scheduler_.check_may_park();
    Completion completion{&scheduler_.current()};
    io_uring_sqe& entry = next_entry();
    describe(request, history, entry);
    ::io_uring_sqe_set_data(&entry, &completion);
    ++requests_;
    if (!scheduler_.await({&request.wait_kind(), deadline}, completion.done)) [[unlikely]] {
      return give_up(request, completion);
    }
    if (request.kind == IoRequest::Kind::kReceive) {
      history.drained = static_cast<std::size_t>(completion.result) < request.size;
    }
    return completion.result;
  }

  /// Ends a request after a time-out or a cancellation. Parks until the request completes, because
  /// until then the kernel may use the fiber's memory, and may still carry the request out.
  [[gnu::noinline]] long give_up(const IoRequest& request, Completion& completion) {
    if (!request.is_for_file()) {  // Cancelling could leave a write to a file half done.
      io_uring_sqe& entry = next_entry();
      ::io_uring_prep_cancel(&entry, &completion, 0);
      ::io_uring_sqe_set_data(&entry, nullptr);
    }
    while (!completion.done) scheduler_.park();
    if (completion.result != -ECANCELED && completion.result != -EINTR) return completion.result;
    scheduler_.check_may_park();
    // Try once more. The core may have been too busy to poll, and would otherwise report a time-out
    // although the peer was in time.
    const long last_look = request.is_for_file() ? -EAGAIN : request.attempt();
    return last_look == -EAGAIN ? kPastDeadline : last_look;
  }

  void describe(const IoRequest& request, const IoHistory& history, io_uring_sqe& entry) const {
    using enum IoRequest::Kind;
    const auto [kind, fd, data, wide_size, offset] = request;
    const auto size = static_cast<unsigned>(wide_size);
    auto* const message = static_cast<msghdr*>(data);
    switch (kind) {
      case kReceive:
        ::io_uring_prep_recv(&entry, fd, data, size, 0);
        if (history.drained && is_recent()) entry.ioprio = IORING_RECVSEND_POLL_FIRST;
        return;
      case kReceiveMessage: return ::io_uring_prep_recvmsg(&entry, fd, message, MSG_CMSG_CLOEXEC);
      case kAwaitReadable: return ::io_uring_prep_poll_add(&entry, fd, POLLIN);
      case kSend: return ::io_uring_prep_send(&entry, fd, data, size, MSG_NOSIGNAL);
      case kSendMessage: return ::io_uring_prep_sendmsg(&entry, fd, message, MSG_NOSIGNAL);
      case kAwaitWritable: return ::io_uring_prep_poll_add(&entry, fd, POLLOUT);
      case kReadFile: return ::io_uring_prep_read(&entry, fd, data, size, offset);
      case kWriteFile: return ::io_uring_prep_write(&entry, fd, data, size, offset);
      case kSyncFile: return ::io_uring_prep_fsync(&entry, fd, 0);
    }
  }

  bool is_recent() const { return (ring_.flags & IORING_SETUP_DEFER_TASKRUN) != 0; }

  io_uring_sqe& next_entry() {
    for (;;) {
      if (io_uring_sqe* const entry = ::io_uring_get_sqe(&ring_)) [[likely]]
        return *entry;
      enter();
      reap();
    }
  }

  bool needs_kernel() const {
    const unsigned flags = std::atomic_ref{*ring_.sq.kflags}.load(std::memory_order_relaxed);
    return ::io_uring_sq_ready(&ring_) != 0 ||
           (flags & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW)) != 0;
  }

  /// Returns how many requests it submitted, or a negative number.
  int enter() {
    ++calls_;
    const int result = ::io_uring_submit_and_get_events(&ring_);
    const bool will_pass =
        result == -EINTR || result == -EAGAIN || result == -EBUSY || result == -ENOMEM;
    require(result >= 0 || will_pass, "the kernel refused a core's requests to io_uring");
    return result;
  }

  /// Makes the system call directly, because liburing before 2.10 cannot ask for
  /// IORING_ENTER_NO_IOWAIT. Without that flag, Linux 6.5 and later count an idle core as iowait.
  void await_completion(Duration longest) {
    using namespace std::chrono_literals;
    constexpr unsigned kHasNoIowait = 1U << 17;  // IORING_FEAT_NO_IOWAIT, from Linux 6.15.
    constexpr unsigned kNoIowait = 1U << 7;
    const unsigned flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG |
                           ((ring_.features & kHasNoIowait) != 0 ? kNoIowait : 0);
    longest = std::min<Duration>(longest, 24h);
    const __kernel_timespec limit{longest / 1s, (longest % 1s).count()};
    io_uring_getevents_arg wait{};
    wait.ts = reinterpret_cast<std::uintptr_t>(&limit);
    ++calls_;
    ::syscall(SYS_io_uring_enter, ring_.ring_fd, 0U, 1U, flags, &wait, sizeof wait);
  }

  bool reap() {
    unsigned head = 0;
    unsigned count = 0;
    io_uring_cqe* entry = nullptr;
    // Each `Completion` lies on the stack of a long-parked fiber. Prefetch them all first, so that
    // the cache misses overlap.
    io_uring_for_each_cqe(&ring_, head, entry) prefetch(::io_uring_cqe_get_data(entry));
    io_uring_for_each_cqe(&ring_, head, entry) {
      ++count;
      auto* const completion = static_cast<Completion*>(::io_uring_cqe_get_data(entry));
      if (completion == nullptr) continue;
      completion->result = entry->res;
      completion->done = true;
      if (completion->fiber != nullptr) scheduler_.unpark(*completion->fiber);
    }
    ::io_uring_cq_advance(&ring_, count);
    return count != 0;
  }

  sched::Scheduler& scheduler_;
  io_uring ring_;
  Completion others_{nullptr, true};  // For the poll on the core's other descriptors.
};

}  // namespace

const bool kUringIsBuiltIn = true;

std::unique_ptr<Reactor> open_uring(Core& core, int& refusal) {
  io_uring ring{};
  refusal = set_up_ring(ring);
  if (refusal != 0) return nullptr;
  auto uring = std::make_unique<Uring>(core, ring);
  core.poller().sleep_by(std::bind_front(&Uring::sleep, uring.get()));
  return uring;
}

int probe_uring() {
  io_uring ring{};
  const int refusal = set_up_ring(ring);
  if (refusal == 0) ::io_uring_queue_exit(&ring);
  return refusal;
}

}  // namespace pippin::runtime
