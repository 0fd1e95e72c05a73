#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/core.h"
#include "runtime/inspect/backtrace.h"

namespace pippin::runtime {

/// The fibers of one core at one moment. Those that stand at the same place count as one crowd.
struct FiberDump {
  struct Group {
    std::string first;  ///< The label of its oldest fiber.
    std::size_t others = 0;
    std::string state;
    StackSample sample;
  };

  /// Call on the core, or while it stands still.
  static FiberDump of(Core& core, bool with_services);

  std::vector<Group> groups;
  std::size_t fibers = 0;
  std::size_t omitted = 0;  ///< Fibers past the most crowds that are kept.
};

/// The report on all cores, for people. A core without a census did not answer.
std::string describe(std::span<const std::optional<FiberDump>> cores);

/// The message for a runtime in which no fiber can run.
std::string describe_deadlock(std::span<const std::optional<FiberDump>> cores);

/// Who could wake one of the program's fibers on this core, at the widest. Call on the core.
sched::Reach widest_reach(Core& core);

}  // namespace pippin::runtime
