#pragma once

#include <cstdint>

#include "sched/fiber_state.h"

namespace pippin::sched {

/// A scheduler's entry in the roster, which is the list of all schedulers in the process. Debuggers
/// start from that list: see `tools/gdb/pippin.py`.
struct RosterEntry {
  RosterEntry(unsigned index, FiberState* const& running);
  RosterEntry(const RosterEntry&) = delete;
  RosterEntry& operator=(const RosterEntry&) = delete;
  ~RosterEntry();

  RosterEntry* next = nullptr;
  RosterEntry* previous = nullptr;
  std::uint64_t identity = 0;
  std::uint64_t core;
  FiberState* const* current;
  FiberState* newest_fiber = nullptr;
};

/// Whether the scheduler with this identity still exists.
bool is_on_roster(std::uint64_t identity);

}  // namespace pippin::sched
