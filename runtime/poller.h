#pragma once

#include <poll.h>

#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include <pippin/function_ref.h>

#include "base/file_descriptor.h"
#include "base/intrusive_list.h"
#include "sched/scheduler.h"

namespace pippin::runtime {

/// How often a core that is awake polls a file descriptor. A sleeping core is woken at once,
/// whatever the urgency.
enum class Urgency {
  kOnlyAsleep,  ///< The descriptor only wakes the core for something that is polled in memory.
  kSoon,        ///< For rare events, such as the loss of a peer.
  kPrompt,      ///< A fiber is waiting for the descriptor.
};

/// A core's link to the kernel: watches a few file descriptors, and sleeps.
class Poller {
 public:
  /// While it exists, `on_ready` is called from the loop whenever the descriptor has one of
  /// `events`, or an error. The callback must not park, nor create or destroy a watch.
  class Watch : public ListHook {
   public:
    Watch(Poller& poller, int fd, short events, Urgency urgency, std::function<void()> on_ready);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { poller_.bundle_is_stale_ = true; }

   private:
    friend Poller;

    Poller& poller_;
    pollfd request_;
    Urgency urgency_;
    std::function<void()> on_ready_;
  };

  /// Blocks for up to `longest`, or until `fd` is readable. Returns whether `fd` is readable.
  using Sleep = std::function<bool(int fd, Duration longest)>;

  explicit Poller(sched::Scheduler& scheduler) : scheduler_{scheduler} {}

  /// Parks, cancellably, until the descriptor has one of `events`. False if the deadline came
  /// first.
  bool wait_for(int fd, short events, Time deadline, Urgency urgency = Urgency::kPrompt);

  /// Polls the descriptors if any watch is due by its urgency. Returns whether any was ready.
  bool poll(Time now) { return now >= next_poll_ && poll_now(now); }

  /// Blocks until a watch is ready, `wake` is called or the deadline comes. Calls `may_sleep` just
  /// before, and does not block if that returns false. Work that arrives too late for `may_sleep`
  /// is not missed, because its `wake` ends the sleep. Only a core on a thread of its own sleeps.
  void sleep(Time deadline, FunctionRef<bool()> may_sleep);

  /// Ends a present or imminent sleep. Any thread may call it, after publishing its work.
  void wake();

  /// Makes the core block in `sleep` instead of `ppoll`. This is for an event source, such as
  /// io_uring, that wakes a thread only inside the source's own system call. `sleep` is given one
  /// descriptor that stands for all the watches. Throws `Errc::kUnavailable`.
  void sleep_by(Sleep sleep);

  /// For a core that has no thread of its own: `wake` calls this instead.
  void redirect_wakes(std::function<void()> on_wake) { on_wake_ = std::move(on_wake); }

 private:
  bool poll_now(Time now);
  bool ask_kernel(Duration timeout);
  bool open_alarm();
  void refresh_bundle();

  sched::Scheduler& scheduler_;
  IntrusiveList<Watch> watches_;
  std::vector<pollfd> requests_;
  Time next_poll_ = sched::kNever;
  // An eventfd for `wake`. It is opened by the first sleep, so a core that never sleeps needs none.
  FileDescriptor alarm_;
  Sleep sleep_;
  FileDescriptor bundle_;  // An epoll instance, for `sleep_`.
  std::map<int, std::uint32_t> bundled_;
  bool bundle_is_stale_ = true;
  std::optional<Watch> alarm_watch_;
  alignas(kCacheLine) std::atomic<bool> sleeping_ = false;
  std::function<void()> on_wake_;
};

}  // namespace pippin::runtime
