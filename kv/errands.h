#pragma once

#include <deque>
#include <string>
#include <vector>

#include "kv/sync/write.h"
#include "sched/scheduler.h"

namespace pippin::kv {

class Client;

/// Operations whose callers have a deadline. An operation cannot be unwound half way, so another
/// fiber makes it on copies of the arguments, and the caller may stop waiting at any time.
class Errands {
 public:
  Errands(Client& client, sched::Scheduler& scheduler) : client_{client}, scheduler_{scheduler} {}

  /// Returns the operation's answer; a `kGet` also fills `found`. A write that has begun and is
  /// given up throws `Errc::kOutcomeUnknown`, and all else `Cancelled`.
  bool run(Operation operation, std::string_view key, std::string_view value,
           const Store::Edit* edit, std::string* found);

  /// Parks until those that were given up have ended too.
  void finish() { scheduler_.wait_for(runners_); }

 private:
  struct Errand {
    Operation operation{};
    std::string key;
    std::string value;
    const Store::Edit* edit = nullptr;
    sched::FiberState* caller = nullptr;  ///< Null once it has gone, and `edit` with it.
    bool begun = false;
    bool done = false;
    bool answer = false;
    std::exception_ptr failure;
  };

  Errand& take_idle();
  void carry_out(Errand& errand);
  void recycle(Errand& errand);

  Client& client_;
  sched::Scheduler& scheduler_;
  sched::Family runners_;
  std::deque<Errand> all_;
  std::vector<Errand*> idle_;
  std::size_t given_up_ = 0;
};

}  // namespace pippin::kv
