#include "runtime/inspect/fiber_dump.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/fail.h"
#include "base/text.h"
#include "runtime/log.h"

namespace pippin::runtime {
namespace {

using sched::FiberState;
using sched::Reach;

constexpr std::size_t kMostGroups = 1000;

const FiberState* culprit_of(const FiberState& fiber) {
  return fiber.wait != nullptr && fiber.wait->culprit != nullptr ? *fiber.wait->culprit : nullptr;
}

bool has_deadline(const FiberState& fiber) {
  for (const sched::CancelScope* scope = fiber.scope; scope != nullptr; scope = scope->outer) {
    if (scope->has_deadline && !scope->cancelled) return true;
  }
  return fiber.wait != nullptr && fiber.wait->deadline != sched::kNever;
}

std::string state_of(const FiberState& fiber, bool is_running) {
  if (is_running) return "is running";
  if (!fiber.parked) return "is ready to run";
  if (fiber.wait == nullptr) return "waits inside Pippin";
  std::string state = fmt::format("waits for {}", fiber.wait->kind->name);
  if (fiber.wait->object != nullptr) state += fmt::format(" at {}", fiber.wait->object);
  if (const FiberState* const culprit = culprit_of(fiber)) {
    state += fmt::format(", {} {}", fiber.wait->object != nullptr ? "held by" : "namely",
                         label_of(culprit->number, culprit->name.data()));
  }
  return has_deadline(fiber) ? state + ", with a deadline" : state;
}

/// The key by which a dump groups fibers. The fibers of a group may each wait for a different
/// object, but not for different fibers.
auto likeness_of(const FiberState& fiber, bool is_running) {
  const sched::Registers& registers = fiber.context.registers();
  const std::uintptr_t depth = reinterpret_cast<std::uintptr_t>(fiber.stack.top) - registers.stack;
  return std::tuple{fiber.body,
                    std::string_view{fiber.name.data()},
                    is_running,
                    fiber.parked,
                    registers.instruction,
                    depth,
                    fiber.wait != nullptr ? fiber.wait->kind : nullptr,
                    culprit_of(fiber)};
}

}  // namespace

FiberDump FiberDump::of(Core& core, bool with_services) {
  const sched::Scheduler& scheduler = core.scheduler();
  std::vector<const FiberState*> fibers;
  for (const FiberState* const fiber : scheduler.pooled_fibers()) {
    const bool is_wanted = with_services || fiber->inherited.role == sched::Role::kProgram;
    if (fiber->alive && is_wanted) fibers.push_back(fiber);
  }
  std::ranges::sort(fibers, {}, &FiberState::number);

  FiberDump dump{.groups = {}, .fibers = fibers.size()};
  std::map<decltype(likeness_of(scheduler.current(), true)), std::size_t> places;
  for (const FiberState* const fiber : fibers) {
    const bool is_running = fiber == &scheduler.current();
    const auto likeness = likeness_of(*fiber, is_running);
    if (const auto place = places.find(likeness); place != places.end()) {
      ++dump.groups[place->second].others;
    } else if (places.size() == kMostGroups) {
      ++dump.omitted;
    } else {
      places.emplace(likeness, places.size());
      dump.groups.push_back({label_of(fiber->number, fiber->name.data()), 0,
                             state_of(*fiber, is_running),
                             is_running ? StackSample{} : StackSample::of_parked(*fiber)});
    }
  }
  return dump;
}

std::string describe(std::span<const std::optional<FiberDump>> cores) {
  Symbolizer symbolizer;
  std::string text;
  for (std::size_t index = 0; index < cores.size(); ++index) {
    const std::optional<FiberDump>& dump = cores[index];
    if (!dump) {
      text += fmt::format("core {} does not answer: a fiber holds it\n", index);
      continue;
    }
    text += fmt::format("core {} has {}\n", index, counted(dump->fibers, "fiber"));
    for (const auto& [first, others, state, sample] : dump->groups) {
      const std::string company = others == 0 ? "" : fmt::format(" (and {} like it)", others);
      text += fmt::format("  {}{} {}\n{}", first, company, state, symbolizer.backtrace(sample));
    }
    if (dump->omitted != 0) text += fmt::format("  and {} more\n", dump->omitted);
  }
  return text;
}

std::string describe_deadlock(std::span<const std::optional<FiberDump>> cores) {
  return "deadlock: every fiber waits, and nothing can wake one (to wait for ever on purpose, "
         "sleep)\n" +
         describe(cores);
}

Reach widest_reach(Core& core) {
  if (core.scheduler().has_ready_fibers() || core.has_service_that_wakes_any_fiber()) {
    return Reach::kWorld;
  }
  Reach widest = Reach::kFibers;
  for (const FiberState* const fiber : core.scheduler().pooled_fibers()) {
    if (!fiber->alive || fiber->inherited.role != sched::Role::kProgram) continue;
    widest = std::max(widest, fiber->wait != nullptr ? fiber->wait->kind->reach : Reach::kWorld);
    if (widest == Reach::kWorld || has_deadline(*fiber)) return Reach::kWorld;
  }
  return widest;
}

}  // namespace pippin::runtime
