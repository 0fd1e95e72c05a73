#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <pippin/sched/wait_any.h>

namespace pippin {

enum class ChannelStatus { kOk, kClosed, kTimedOut };

namespace sched {

/// Returns `capacity`, or throws if it is out of range.
std::size_t checked_capacity(std::size_t capacity);

/// The access policy of a `Channel`: one core only, without a lock.
class OnOneCore {
 public:
  static constexpr Reach kReach = Reach::kFibers;

  struct [[maybe_unused]] Guard {};

  Guard enter() const {
    home_.check("a Channel");
    return {};
  }
  static std::mutex* mutex() { return nullptr; }
  static bool wait(Guard& /*guard*/, WaitQueue& queue, const WaitKind& kind, Time deadline) {
    return queue.wait(kind, deadline);
  }

 private:
  Home home_;
};

/// The access policy of a `SharedChannel`: any core or thread, under a mutex.
class Anywhere {
 public:
  static constexpr Reach kReach = Reach::kThreads;

  using Guard = std::unique_lock<std::mutex>;

  Guard enter() const {
    used_.check("a SharedChannel");
    return Guard{mutex_};
  }
  std::mutex* mutex() const { return &mutex_; }
  static bool wait(Guard& guard, WaitQueue& queue, const WaitKind& kind, Time deadline) {
    return queue.wait(guard, kind, deadline);
  }

 private:
  ForkMark used_;
  mutable std::mutex mutex_;
};

}  // namespace sched

/// A bounded queue for any number of senders and receivers. Name it as `Channel` or
/// `SharedChannel`. Destroying it while anybody waits for it aborts the process.
template <class T, class Access>
class BasicChannel {
 public:
  /// `capacity` is from 1 to 16,777,216 values. Their memory is allocated up front.
  explicit BasicChannel(std::size_t capacity)
      : capacity_{sched::checked_capacity(capacity)}, slots_(capacity) {}

  ~BasicChannel() {
    if (waiters_ == 0 || senders_.is_inherited() || receivers_.is_inherited()) return;
    sched::WaitQueue::die_with_waiters();
  }

  /// Waits while the channel is full. Returns false if the channel is closed.
  bool send(T value) { return send(std::move(value), {}) == ChannelStatus::kOk; }

  /// `value` is moved from only if it is sent.
  [[nodiscard]] ChannelStatus send(T&& value, Deadline deadline) {
    Guard guard = access_.enter();
    while (!can_send()) {
      if (!wait(guard, senders_, kSending, deadline.time())) {
        return ChannelStatus::kTimedOut;
      }
    }
    return push(value) ? ChannelStatus::kOk : ChannelStatus::kClosed;
  }

  /// Returns false, with `value` untouched, if the channel is full or closed.
  [[nodiscard]] bool try_send(T&& value) {
    const Guard guard = access_.enter();
    return can_send() && push(value);
  }

  [[nodiscard]] ChannelStatus send(const T& value, Deadline deadline) {
    return send(T(value), deadline);
  }
  [[nodiscard]] bool try_send(const T& value) { return try_send(T(value)); }

  /// Waits for a value. Returns nothing once the channel is closed and empty.
  std::optional<T> receive() {
    Guard guard = access_.enter();
    while (!can_receive()) wait(guard, receivers_, kReceiving, Time::max());
    if (size_ == 0) return std::nullopt;
    return pop();
  }

  [[nodiscard]] ChannelStatus receive(T& into, Deadline deadline) {
    Guard guard = access_.enter();
    while (!can_receive()) {
      if (!wait(guard, receivers_, kReceiving, deadline.time())) {
        return ChannelStatus::kTimedOut;
      }
    }
    if (size_ == 0) return ChannelStatus::kClosed;
    into = pop();
    return ChannelStatus::kOk;
  }

  [[nodiscard]] std::optional<T> try_receive() {
    const Guard guard = access_.enter();
    if (size_ == 0) return std::nullopt;
    return pop();
  }

  /// Makes every waiting and later send fail. Values that are in the channel can still be received.
  void close() {
    const Guard guard = access_.enter();
    closed_ = true;
    senders_.wake_all();
    receivers_.wake_all();
  }

  bool is_closed() const {
    const Guard guard = access_.enter();
    return closed_;
  }

  std::size_t size() const {
    const Guard guard = access_.enter();
    return size_;
  }

  Awaitable awaitable() const {
    const Guard guard = access_.enter();
    return Awaitable::of<&BasicChannel::can_receive>(*this, receivers_, access_.mutex());
  }

  /// For `wait_any`: ready when `send` would not wait.
  Awaitable room() const {
    const Guard guard = access_.enter();
    return Awaitable::of<&BasicChannel::can_send>(*this, senders_, access_.mutex());
  }

 private:
  using Guard = typename Access::Guard;

  static constexpr sched::WaitKind kSending{"room in a channel", Access::kReach};
  static constexpr sched::WaitKind kReceiving{"a value from a channel", Access::kReach};

  bool can_send() const { return size_ != capacity_ || closed_; }
  bool can_receive() const { return size_ != 0 || closed_; }

  bool wait(Guard& guard, sched::WaitQueue& queue, const sched::WaitKind& kind, Time deadline) {
    struct Count {
      ~Count() { --waiters; }
      std::size_t& waiters;
    } const count{++waiters_};
    return Access::wait(guard, queue, kind, deadline);
  }

  bool push(T& value) {
    if (closed_) return false;
    receivers_.wake_one();
    const std::size_t end = head_ + size_;
    slots_[end < capacity_ ? end : end - capacity_].emplace(std::move(value));
    ++size_;
    return true;
  }

  T pop() {
    senders_.wake_one();
    T value = std::move(*slots_[head_]);
    slots_[head_].reset();
    if (++head_ == capacity_) head_ = 0;
    --size_;
    return value;
  }

  Access access_;
  std::size_t capacity_;
  std::size_t head_ = 0;
  std::size_t size_ = 0;
  std::size_t waiters_ = 0;  // Includes waiters that have been woken but have not run yet.
  bool closed_ = false;
  std::vector<std::optional<T>> slots_;
  mutable sched::WaitQueue senders_;
  mutable sched::WaitQueue receivers_;
};

/// A channel between the fibers of one core. It costs no atomic instruction.
template <class T>
using Channel = BasicChannel<T, sched::OnOneCore>;

/// A channel between any fibers and threads. A fiber that must wait parks; a thread blocks.
template <class T>
using SharedChannel = BasicChannel<T, sched::Anywhere>;

}  // namespace pippin
