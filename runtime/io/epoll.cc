#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <deque>

#include <pippin/runtime/blocking.h>

#include "base/fail.h"
#include "runtime/core.h"
#include "runtime/reactor.h"
#include "sched/waiter.h"

namespace pippin::runtime {
namespace {

/// The reactor on edge-triggered epoll. Each fiber makes its own system calls, and parks for the
/// next edge when its socket is not ready. Requests on files, which epoll cannot watch, go to the
/// blocking pool.
class Epoll final : public Reactor {
 public:
  Epoll(Core& core, FileDescriptor epoll)
      : scheduler_{core.scheduler()},
        epoll_{std::move(epoll)},
        watch_{core.poller(), epoll_.get(), POLLIN, Urgency::kOnlyAsleep,
               [this] { woken_ = true; }} {}

  std::string_view name() const override { return "epoll"; }

  long perform(const IoRequest& request, IoHistory& history, Time deadline) override {
    ++requests_;
    if (request.is_for_file()) return run_blocking([&] { return request.attempt(); });
    give_way_if_due();
    if (history.registered_with != sched::core_identity && !enrol(request.fd)) return -errno;
    history.registered_with = sched::core_identity;

    Entry& entry = entries_[static_cast<std::size_t>(request.fd)];
    Side& side = request.is_inbound() ? entry.inbound : entry.outbound;
    for (bool patient = true;;) {
      // Try once more after the deadline. The core may have been too busy to poll, and would
      // otherwise report a time-out although the peer was in time.
      if (side.maybe_ready || !patient) {
        ++calls_;
        const long result = request.attempt();
        const bool took_all = request.kind == IoRequest::Kind::kReceive &&
                              static_cast<std::size_t>(result) < request.size && !entry.stops_early;
        side.maybe_ready = result != -EAGAIN && !took_all;
        if (result != -EAGAIN) return result;
      }
      if (!patient) return kPastDeadline;
      const Waiting waiting{++waiting_};
      patient = sched::wait_in(side.waiters, {&request.wait_kind(), deadline});
    }
  }

  void forget(int fd, IoHistory& history) override {
    if (std::exchange(history.registered_with, 0) == sched::core_identity)
      ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  }

  bool poll() noexcept override {
    constexpr Duration kQuietInterval = std::chrono::microseconds{20};
    if (waiting_ == 0 && !woken_) return false;
    const Time now = scheduler_.now();
    if (!std::exchange(woken_, false) && now < next_poll_) return false;
    std::array<epoll_event, 256> events;
    ++calls_;
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    if (count <= 0) next_poll_ = now + kQuietInterval;
    for (int i = 0; i < count; ++i) deliver(events[static_cast<std::size_t>(i)]);
    return count > 0;
  }

 private:
  struct Waiting {
    ~Waiting() { --count; }
    std::size_t& count;
  };

  struct Side {
    void note_edge() {
      maybe_ready = true;
      waiters.wake_all();
    }

    bool maybe_ready = true;
    sched::WaitQueue waiters;
  };

  /// The state of one socket. Events name it by descriptor and not by address, because a forked
  /// child can keep events coming for a socket that is closed here.
  struct Entry {
    Side inbound;
    Side outbound;

    /// Whether a short read may leave something to read. That is so once the end of the stream or
    /// urgent data has arrived, and on a Unix socket, where a read also stops at a passed
    /// descriptor.
    bool stops_early = false;
  };

  /// Yields now and then. Otherwise a fiber whose socket is always ready would never park.
  void give_way_if_due() {
    constexpr std::uint64_t kRequestsPerYield = 64;
    scheduler_.check_may_park();
    if (requests_ % kRequestsPerYield != 0) return;
    scheduler_.end_turn();
    scheduler_.yield();
  }

  bool enrol(int fd) {
    const auto index = static_cast<std::size_t>(fd);
    while (entries_.size() <= index) entries_.emplace_back();
    Entry& entry = entries_[index];
    entry.inbound.maybe_ready = entry.outbound.maybe_ready = true;
    int domain = 0;
    socklen_t size = sizeof domain;
    ::getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size);
    entry.stops_early = domain == AF_UNIX;
    epoll_event interest{EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.fd = fd}};
    return ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &interest) == 0;
  }

  void deliver(const epoll_event& event) {
    constexpr std::uint32_t kEnd = EPOLLRDHUP | EPOLLHUP | EPOLLERR;
    Entry& entry = entries_[static_cast<std::size_t>(event.data.fd)];
    entry.stops_early |= (event.events & (kEnd | EPOLLPRI)) != 0;
    if ((event.events & (EPOLLIN | kEnd)) != 0) entry.inbound.note_edge();
    if ((event.events & (EPOLLOUT | kEnd)) != 0) entry.outbound.note_edge();
  }

  sched::Scheduler& scheduler_;
  FileDescriptor epoll_;
  Poller::Watch watch_;
  std::deque<Entry> entries_;
  std::size_t waiting_ = 0;
  bool woken_ = false;
  Time next_poll_{};
};

}  // namespace

std::unique_ptr<Reactor> open_epoll(Core& core) {
  FileDescriptor epoll{::epoll_create1(EPOLL_CLOEXEC)};
  if (!epoll) fail(Errc::kUnavailable, "cannot start epoll: {}", io_failure(errno));
  return std::make_unique<Epoll>(core, std::move(epoll));
}

}  // namespace pippin::runtime
