#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <optional>
#include <span>

#include <pippin/sched/wait_queue.h>

namespace pippin {

/// Something that `wait_any` can wait for. An `Event`, `Latch`, `Fiber`, `FiberGroup`, `Future` or
/// `Signals` converts to one, and so does a channel or a `UdpSocket`, which is ready when `receive`
/// would not wait. The source must outlive it.
class Awaitable {
 public:
  template <class Source>
    requires requires(const Source& source) { source.awaitable(); }
  Awaitable(const Source& source) : Awaitable{source.awaitable()} {}

  // `of` and `from_outside` are for the types above, and not for programs to call.

  /// `IsReady` tests `object` under `guard`, whenever `queue` is woken.
  template <auto IsReady, class Object>
  static Awaitable of(const Object& object, sched::WaitQueue& queue, std::mutex* guard = nullptr) {
    const auto is_ready = [](const void* it) {
      return (static_cast<const Object*>(it)->*IsReady)();
    };
    return {&object, is_ready, queue, guard};
  }

  /// Returns a copy for a source that the kernel can make ready, so waiting for it is not a
  /// deadlock.
  Awaitable from_outside() const {
    Awaitable copy = *this;
    copy.reach_ = sched::Reach::kWorld;
    return copy;
  }

 private:
  friend std::optional<std::size_t> wait_any(std::span<const Awaitable> sources, Deadline deadline);

  Awaitable(const void* object, bool (*is_ready)(const void*), sched::WaitQueue& queue,
            std::mutex* guard)
      : object_{object},
        is_ready_{is_ready},
        queue_{&queue},
        guard_{guard},
        reach_{guard != nullptr ? sched::Reach::kThreads : sched::Reach::kFibers} {}

  const void* object_;
  bool (*is_ready_)(const void*);
  sched::WaitQueue* queue_;
  std::mutex* guard_;
  sched::Reach reach_;
};

/// Waits until one of `sources` is ready, and returns the lowest such index, or nothing at the
/// deadline. It consumes nothing from the source.
std::optional<std::size_t> wait_any(std::span<const Awaitable> sources, Deadline deadline = {});

template <std::convertible_to<Awaitable>... Sources>
std::optional<std::size_t> wait_any(Deadline deadline, const Sources&... sources) {
  return wait_any(std::array{Awaitable{sources}...}, deadline);
}

template <std::convertible_to<Awaitable>... Sources>
std::size_t wait_any(const Sources&... sources) {
  return *wait_any(Deadline{}, sources...);
}

}  // namespace pippin
