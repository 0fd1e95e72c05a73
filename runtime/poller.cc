#include "runtime/poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>

#include "base/fail.h"

namespace pippin::runtime {
namespace {

using namespace std::chrono_literals;

Time next_poll_for(Urgency urgency, Time now) {
  switch (urgency) {
    case Urgency::kPrompt: return now + 20us;
    case Urgency::kSoon: return now + 20ms;
    case Urgency::kOnlyAsleep: break;
  }
  return sched::kNever;
}

}  // namespace

Poller::Watch::Watch(Poller& poller, int fd, short events, Urgency urgency,
                     std::function<void()> on_ready)
    : poller_{poller}, request_{fd, events, 0}, urgency_{urgency}, on_ready_{std::move(on_ready)} {
  poller.watches_.push_back(*this);
  poller.bundle_is_stale_ = true;
  poller.next_poll_ = std::min(poller.next_poll_, next_poll_for(urgency, poller.scheduler_.now()));
}

bool Poller::wait_for(int fd, short events, Time deadline, Urgency urgency) {
  struct {
    sched::FiberState& fiber;
    bool ready;
  } waiter{scheduler_.current(), false};
  const Watch watch{*this, fd, events, urgency, [this, &waiter] {
                      waiter.ready = true;
                      scheduler_.unpark(waiter.fiber);
                    }};
  while (!waiter.ready && scheduler_.park_cancellably(deadline) != sched::Woken::kByDeadline) {
  }
  // Poll once more. The core may have been too busy to poll, and would otherwise report a time-out
  // although the peer was in time.
  pollfd last_look{fd, events, 0};
  return waiter.ready || ::poll(&last_look, 1, 0) > 0;
}

bool Poller::poll_now(Time now) {
  next_poll_ = sched::kNever;
  for (const Watch& watch : watches_) {
    next_poll_ = std::min(next_poll_, next_poll_for(watch.urgency_, now));
  }
  return next_poll_ != sched::kNever && ask_kernel(Duration::zero());
}

void Poller::sleep(Time deadline, FunctionRef<bool()> may_sleep) {
  if (!open_alarm()) return;  // Out of descriptors: stay awake until there is one.
  // Both sides exchange the flag, so either `may_sleep` sees the work or `wake` sees the sleeper.
  sleeping_.exchange(true);
  if (may_sleep()) {
    const Duration longest = std::max(deadline - scheduler_.now(), Duration::zero());
    if (!sleep_) {
      ask_kernel(longest);
    } else if (refresh_bundle(); sleep_(bundle_.get(), longest)) {
      ask_kernel(Duration::zero());
    }
  }
  sleeping_.exchange(false);
}

bool Poller::open_alarm() {
  if (alarm_) return true;
  alarm_ = FileDescriptor{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  if (!alarm_) return false;
  alarm_watch_.emplace(*this, alarm_.get(), POLLIN, Urgency::kOnlyAsleep, [this] {
    eventfd_t rings = 0;
    ::eventfd_read(alarm_.get(), &rings);
  });
  return true;
}

void Poller::sleep_by(Sleep sleep) {
  bundle_ = FileDescriptor{::epoll_create1(EPOLL_CLOEXEC)};
  if (!bundle_ || !open_alarm()) {
    fail(Errc::kUnavailable, "cannot start a core's I/O: {}", describe_errno(errno));
  }
  sleep_ = std::move(sleep);
}

void Poller::refresh_bundle() {
  if (!std::exchange(bundle_is_stale_, false)) return;
  for (const auto& [fd, events] : bundled_) ::epoll_ctl(bundle_.get(), EPOLL_CTL_DEL, fd, nullptr);
  bundled_.clear();
  for (const Watch& watch : watches_) {
    bundled_[watch.request_.fd] |= static_cast<std::uint32_t>(watch.request_.events);
  }
  for (const auto& [fd, events] : bundled_) {
    epoll_event interest{events, {}};
    ::epoll_ctl(bundle_.get(), EPOLL_CTL_ADD, fd, &interest);
  }
}

void Poller::wake() {
  if (on_wake_) return on_wake_();
  if (sleeping_.exchange(false)) ::eventfd_write(alarm_.get(), 1);
}

bool Poller::ask_kernel(Duration timeout) {
  requests_.clear();
  for (const Watch& watch : watches_) requests_.push_back(watch.request_);
  const timespec limit{timeout / 1s, (timeout % 1s).count()};
  const int ready = ::ppoll(requests_.data(), requests_.size(), &limit, nullptr);
  require(ready >= 0 || errno == EINTR, "the kernel refused to poll a core's file descriptors");
  if (ready <= 0) return false;
  auto request = requests_.begin();
  for (const Watch& watch : watches_) {
    if ((request++)->revents != 0) watch.on_ready_();
  }
  return true;
}

}  // namespace pippin::runtime
