#include "sched/roster.h"

#include <cstddef>
#include <mutex>

#include "base/fail.h"
#include "base/fork_guard.h"
#include "sched/scheduler.h"

namespace pippin::sched {

/// Lets a debugger find every fiber in a program without debug information. Every member is a
/// 64-bit word, and the members after `first` are field offsets.
struct DebugLayout {
  std::uint64_t magic_and_version = 0x0001'4244'4E50'4950;  // "PIPNDB", 1
  RosterEntry* first = nullptr;

  std::uint64_t entry_next = offsetof(RosterEntry, next);
  std::uint64_t entry_core = offsetof(RosterEntry, core);
  std::uint64_t entry_current = offsetof(RosterEntry, current);
  std::uint64_t entry_newest_fiber = offsetof(RosterEntry, newest_fiber);
  std::uint64_t fiber_older = offsetof(FiberState, older);
  std::uint64_t fiber_registers = offsetof(FiberState, context);
  std::uint64_t fiber_alive = offsetof(FiberState, alive);
  std::uint64_t fiber_parked = offsetof(FiberState, parked);
  std::uint64_t fiber_wait = offsetof(FiberState, wait);
  std::uint64_t fiber_number = offsetof(FiberState, number);
  std::uint64_t fiber_name = offsetof(FiberState, name);
};

extern "C" {
[[gnu::used]] constinit DebugLayout pippin_debug_layout;
}

[[gnu::tls_model("initial-exec")]] constinit thread_local std::uint64_t core_identity = 0;
constinit std::uint64_t fork_count = 0;

namespace {

std::uint64_t last_identity = 0;
constinit std::mutex roster_mutex;

/// The child of a fork has none of its parent's cores, so this empties its roster. The entries stay
/// in memory.
[[maybe_unused]] const int kEmptiesRosterInChild = ::pthread_atfork(nullptr, nullptr, [] {
  if (std::exchange(pippin_debug_layout.first, nullptr) != nullptr) fork_count = last_identity;
  Scheduler::leave_in_child();
});

/// Call with the mutex held.
const RosterEntry* find_on_roster(std::uint64_t identity) {
  const RosterEntry* entry = pippin_debug_layout.first;
  while (entry != nullptr && entry->identity != identity) entry = entry->next;
  return entry;
}

}  // namespace

RosterEntry::RosterEntry(unsigned index, FiberState* const& running)
    : core{index}, current{&running} {
  const ProcessLock lock{roster_mutex};
  identity = ++last_identity;
  next = std::exchange(pippin_debug_layout.first, this);
  if (next != nullptr) next->previous = this;
}

RosterEntry::~RosterEntry() {
  if (identity <= fork_count) return;
  const ProcessLock lock{roster_mutex};
  (previous != nullptr ? previous->next : pippin_debug_layout.first) = next;
  if (next != nullptr) next->previous = previous;
}

bool is_on_roster(std::uint64_t identity) {
  const ProcessLock lock{roster_mutex};
  return find_on_roster(identity) != nullptr;
}

void reject_inherited(const char* what) {
  fail(Errc::kMisuse,
       "{} of the parent process was used after fork; in a child, start a new runtime and make "
       "another",
       what);
}

void Home::move_in(const char* what) const {
  if (is_inherited()) reject_inherited(what);
  if (core_identity == 0) {
    fail(Errc::kMisuse,
         "{} was used outside a runtime; use it inside pippin::run, or reach a fiber from a thread "
         "through a SharedChannel or a Promise",
         what);
  }
  std::uint64_t owner = UINT64_MAX;
  if (identity_.compare_exchange_strong(owner, core_identity)) return;

  const ProcessLock lock{roster_mutex};
  if (const RosterEntry* const entry = find_on_roster(identity_)) {
    fail(Errc::kMisuse,
         "{} of core {} was used from another core; reach its own with pippin::on_core (only a "
         "SharedChannel or a Future may be shared)",
         what, entry->core);
  }
  identity_ = core_identity;
}

}  // namespace pippin::sched
