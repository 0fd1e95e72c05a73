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

/// Runs the operations of callers that have a deadline. An operation cannot be unwound halfway, so
/// another fiber runs it on copies of the arguments, and the caller may stop waiting at any time.
class DetachedOperations {
 public:
  DetachedOperations(Backend& backend, sched::Scheduler& scheduler)
      : backend_{backend}, scheduler_{scheduler} {}

  /// Returns the operation's result; a `kGet` also fills `found`. If the caller stops waiting, a
  /// write that has begun throws `Errc::kOutcomeUnknown`, and any other operation throws
  /// `Cancelled`.
  bool run(const Write& call, std::string* found);

  /// The same for arbitrary work, which must own everything that it uses. If `commits` is true, the
  /// work counts as a write.
  void run(std::function<void()> work, bool commits);

  /// Lets another fiber drop the last reference to something whose destructor parks.
  void drop(std::shared_ptr<void> owned) noexcept;

  /// Parks until every operation has ended, including those whose callers have stopped waiting.
  void finish() { scheduler_.wait_for(runners_); }

 private:
  struct Detached {
    std::function<void()> work;  ///< If empty, the members below describe the operation.
    Operation operation{};
    Expiry expiry = 0;
    std::uint64_t version = 0;
    std::string key;
    std::string value;
    const Store::Edit* edit = nullptr;
    /// Null once the caller has stopped waiting. `edit` is then dangling.
    sched::FiberState* caller = nullptr;
    bool begun = false;
    bool done = false;
    bool answer = false;
    std::exception_ptr failure;
  };

  Detached& take_idle();

  /// Runs `detached` on another fiber and returns its result. If the result is true, moves the
  /// value into `found`, unless that is null.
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
