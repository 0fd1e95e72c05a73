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

/// How often a core that is awake asks the kernel about a file descriptor. One that is asleep
/// hears at once.
enum class Urgency {
  kOnlyAsleep,  ///< It merely wakes the core for something that is polled in memory.
  kSoon,        ///< Rare news, such as that a peer is gone.
  kPrompt,      ///< A fiber needs it to go on.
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

  /// Blocks for up to the duration, or until the descriptor is readable, and returns whether it is.
  using Sleep = std::function<bool(int fd, Duration longest)>;

  explicit Poller(sched::Scheduler& scheduler) : scheduler_{scheduler} {}

  /// Parks, cancellably, until the descriptor has one of `events`. False if the deadline came
  /// first.
  bool wait_for(int fd, short events, Time deadline, Urgency urgency = Urgency::kPrompt);

  /// Asks the kernel if any watch is due for it. Returns whether one was ready.
  bool poll(Time now) { return now >= next_poll_ && poll_now(now); }

  /// Blocks until a watch is ready, `wake` is called or the deadline comes. `may_sleep` has the
  /// last word: whatever it misses, a later `wake` ends the sleep. Only a core on a thread of its
  /// own sleeps.
  void sleep(Time deadline, FunctionRef<bool()> may_sleep);

  /// Ends a present or imminent sleep. Any thread may call it, after publishing its work.
  void wake();

  /// For a source that wakes only a thread which sleeps in its own system call. The descriptor
  /// stands for all the watches. Throws `Errc::kUnavailable`.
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
  FileDescriptor alarm_;  // Opened by the first sleep, so that a stepped core needs none.
  Sleep sleep_;
  FileDescriptor bundle_;  // An epoll instance, for `sleep_`.
  std::map<int, std::uint32_t> bundled_;
  bool bundle_is_stale_ = true;
  std::optional<Watch> alarm_watch_;
  alignas(kCacheLine) std::atomic<bool> sleeping_ = false;
  std::function<void()> on_wake_;
};

}  // namespace pippin::runtime
