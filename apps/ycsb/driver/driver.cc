#include "apps/ycsb/driver/driver.h"

#include <algorithm>

#include <pippin/runtime/runtime.h>
#include <pippin/sched/fiber.h>

#include "apps/ycsb/driver/ticker.h"

namespace pippin::ycsb {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kEndless = std::uint64_t{1} << 62;

bool is_endless(const Plan& plan) {
  return plan.stage == Stage::kRun && plan.workload.operation_count == 0;
}

/// The numbers of this process's operations. In a load, operation N inserts record N.
Interval operations_of(const Plan& plan) {
  const Workload& workload = plan.workload;
  if (plan.stage == Stage::kLoad) {
    return plan.process.of({workload.insert_start, workload.insert_start + workload.insert_count});
  }
  return plan.process.of({0, is_endless(plan) ? kEndless : workload.operation_count});
}

/// A load that only prepares for the run goes at full speed, and to the end.
Schedule schedule_for(const Workload& workload, Stage stage) {
  if (stage == Stage::kLoad && workload.stages != Stages::kLoad) return {0, 0s};
  return {workload.target, workload.time_limit};
}

/// Normally all cores share one budget. With a target rate, each core must keep to its own turns,
/// and so gets its own budget. A chunk then lasts a millisecond, so that requests are not generated
/// long before they are due.
std::deque<Budget> budgets_for(Interval operations, std::uint64_t target, unsigned cores) {
  const auto chunk = [cores](std::uint64_t for_all_cores) {
    return std::clamp<std::uint64_t>(for_all_cores / cores, 1, 16 * kBlockSize);
  };
  std::deque<Budget> budgets;
  if (target == 0) {
    budgets.emplace_back(operations, chunk(operations.size() / 256));
    return budgets;
  }
  for (unsigned core = 0; core < cores; ++core) {
    budgets.emplace_back(WorkPart{core, cores}.of(operations), chunk(target / 1000));
  }
  return budgets;
}

}  // namespace

Driver::Driver(const Workload& workload, const Records& records, Stage stage, WorkPart process)
    : plan_{workload, stage, process, core_count()},
      schedule_{schedule_for(workload, stage)},
      budgets_{budgets_for(operations_of(plan_), schedule_.target(), core_count())},
      core_states_(core_count()) {
  const std::uint64_t seed = Random{workload.seed != 0 ? workload.seed : fresh_seed()}.bits();
  on_each_core([&] {
    const unsigned core = this_core();
    const Random random{seed + (std::uint64_t{process.index} << 32) + core};
    // NOLINTNEXTLINE(modernize-make-unique): it would build a `CoreState` on the stack first.
    core_states_[core].reset(new CoreState{
        .schedule = schedule_,
        .records = records,
        .verify = workload.fields.verify,
        .write_whole_records = workload.fields.write_all || workload.fields.count == 1,
        .next_turn = core,
        .cores = core_count(),
        .source = {plan_, core, budgets_[core % budgets_.size()], random},
    });
  });
}

std::uint64_t Driver::planned() const {
  return is_endless(plan_) ? 0 : operations_of(plan_).size();
}

std::uint64_t Driver::completed() const {
  std::atomic<std::uint64_t> sum = 0;
  on_each_core([&] {
    for (const Tally& tally : core_states_[this_core()]->result.by_operation)
      sum += tally.operations();
  });
  return sum;
}

std::unique_ptr<Result> Driver::run_clients(FunctionRef<void(CoreState&)> client,
                                            FunctionRef<void()> watch) {
  {
    const Ticker watcher{100ms, [&] { stop_on_failure(watch); }};
    schedule_.start();
    on_each_core([&] { stop_on_failure([&] { run_core(client); }); });
  }
  if (failure_) std::rethrow_exception(failure_);

  on_each_core([this] {
    CoreState& core_state = *core_states_[this_core()];
    core_state.result.hot_records = core_state.source.hottest();
  });
  auto total = std::make_unique<Result>();
  total->processes = 1;
  for (const auto& core_state : core_states_) *total += core_state->result;
  return total;
}

void Driver::run_core(FunctionRef<void(CoreState&)> client) {
  CoreState& core_state = *core_states_[this_core()];
  Result& result = core_state.result;
  result.cores = 1;
  result.clients = WorkPart{this_core(), core_count()}.of({0, plan_.workload.clients}).size();

  FiberGroup clients;
  for (unsigned i = 0; i < result.clients; ++i) {
    clients.spawn([&] { stop_on_failure([&] { client(core_state); }); });
  }
  clients.join();
  result.elapsed = Clock::now() - schedule_.origin();
}

void Driver::stop_on_failure(FunctionRef<void()> work) {
  try {
    work();
  } catch (const std::exception&) {
    if (!failed_.test_and_set()) failure_ = std::current_exception();
    schedule_.stop();
  }
}

}  // namespace pippin::ycsb
