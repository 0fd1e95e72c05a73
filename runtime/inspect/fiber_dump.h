#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/core.h"
#include "runtime/inspect/backtrace.h"

namespace pippin::runtime {

/// The fibers of one core at one moment. Fibers that wait at the same place in the code form a
/// group.
struct FiberDump {
  struct Group {
    std::string first;  ///< The label of its oldest fiber.
    std::size_t others = 0;
    std::string state;
    StackSample sample;
  };

  /// Call on the core, or while the core is not running.
  static FiberDump of(Core& core, bool with_services);

  std::vector<Group> groups;
  std::size_t fibers = 0;
  std::size_t omitted = 0;  ///< Fibers left out because of the limit on groups.
};

/// A report on all cores, for people to read. A core without a dump did not answer.
std::string describe(std::span<const std::optional<FiberDump>> cores);

/// The message for a runtime in which no fiber can run.
std::string describe_deadlock(std::span<const std::optional<FiberDump>> cores);

/// The widest `Reach` of the waits of the program's fibers on this core, which says who could wake
/// any of them. Call on the core.
sched::Reach widest_reach(Core& core);

}  // namespace pippin::runtime
