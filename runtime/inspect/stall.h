#pragma once

#include <sys/types.h>

#include <string>

#include "sched/scheduler.h"

namespace pippin::runtime {

/// Says which fiber holds another thread's core, and where in its code it is. It waits up to a
/// tenth of a second for that thread, and returns an empty string if it got no answer.
std::string describe_holder(const sched::Scheduler& scheduler, pid_t thread);

}  // namespace pippin::runtime
