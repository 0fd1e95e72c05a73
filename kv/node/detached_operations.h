#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "kv/access/write.h"
#include "sched/scheduler.h"
#include "sched/wait_list.h"

namespace pippin::kv {

class Backend;

/// Operations whose callers have a deadline. An operation cannot be unwound half way, so another
/// fiber makes it on copies of the arguments, and the caller may stop waiting at any time.
class DetachedOperations {
 public:
  DetachedOperations(Backend& backend, sched::Scheduler& scheduler)
      : backend_{backend}, scheduler_{scheduler} {}

  /// Returns the operation's answer; a `kGet` also fills `found`. A write that has begun and is
  /// given up throws `Errc::kOutcomeUnknown`, and all else `Cancelled`.
  bool run(const Write& call, std::string* found);

  /// The same for any work, which must own all that it uses. If it `commits`, it counts as a write.
  void run(std::function<void()> work, bool commits);

  /// Lets another fiber drop the last reference to something whose destructor parks.
  void drop(std::shared_ptr<void> owned) noexcept;

  /// Parks until those that were given up have ended too.
  void finish() { scheduler_.wait_for(runners_); }

 private:
  struct Detached {
    std::function<void()> work;  ///< Or else the call that the next members describe.
    Operation operation{};
    Expiry expiry = 0;
    std::uint64_t version = 0;
    std::string key;
    std::string value;
    const Store::Edit* edit = nullptr;
    sched::FiberState* caller = nullptr;  ///< Null once it has gone, and `edit` with it.
    bool begun = false;
    bool done = false;
    bool answer = false;
    std::exception_ptr failure;
  };

  Detached& take_idle();

  /// Returns the errand's answer, and fills `found` with its value if that is yes.
  bool run_to_completion(Detached& detached, bool commits, std::string* found);
  void carry_out(Detached& detached);
  void recycle(Detached& detached);

  Backend& backend_;
  sched::Scheduler& scheduler_;
  sched::FiberSet runners_;
  std::deque<Detached> all_;
  std::vector<Detached*> idle_;
  std::size_t given_up_ = 0;
  sched::WaitList throttled_{scheduler_};
};

}  // namespace pippin::kv
