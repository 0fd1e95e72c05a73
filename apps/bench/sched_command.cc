#include "apps/bench/fiber_work.h"
#include "apps/bench/suite.h"
#include "base/fail.h"
#include "base/files/messages.h"
#include "base/random.h"
#include "runtime/machine.h"

namespace pippin::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::array<std::string_view, 7> kSchedWorks{"yield",   "spawn",      "channel", "mutex",
                                                      "on_core", "cross-core", "timers"};

struct SchedArguments : CommonArguments {
  std::vector<std::string> works{kSchedWorks.begin(), kSchedWorks.end()};
  std::vector<std::uint64_t> fibers;
};

/// Resident memory including page tables, which the kernel reports separately.
double resident_kibibytes() {
  const auto field = [](std::string_view label) {
    return runtime::read_field("/proc/self/status", label).value_or(0);
  };
  return static_cast<double>(field("VmRSS:") + field("VmPTE:"));
}

/// Arms and cancels a timer, while `count` fibers sleep on timers of their own.
void measure_timers(Sheet& sheet, Duration window, std::uint64_t count) {
  Random random{1};
  const auto some_time = [&] { return 2h + Duration{random.below(Duration{1h}.count())}; };
  const double before = resident_kibibytes();
  FiberGroup sleepers;
  for (std::uint64_t i = 0; i < count; ++i) {
    sleepers.spawn([&] { sleep_for(some_time()); });
    if (i % 1024 == 1023) yield();
  }
  yield();
  const double kib_each = (resident_kibibytes() - before) / static_cast<double>(count);
  const Measurement timers =
      repeat_for(window, 128, [&] { (void)with_timeout(some_time(), [] {}); });
  sheet.add({{"work", "timers"}, {"fibers", count}}, timers, {{"kib_per_fiber", kib_each}});
  sleepers.cancel();
}

Measurement measure_cross_core(Duration window) {
  SharedChannel<int> there{1};
  SharedChannel<int> back{1};
  Fiber<> mirror = spawn([&] {
    on_core(1, [&] {
      while (const std::optional<int> value = there.receive()) back.send(*value);
    });
  });
  const Measurement trips = repeat_for(window, 16, [&] {
    there.send(0);
    back.receive();
  });
  there.close();
  mirror.join();
  return trips;
}

void measure_work(Sheet& sheet, const std::string& work, Duration window, std::uint64_t count) {
  if (work == "timers") return measure_timers(sheet, window, count);
  const Measurement result = work == "yield"     ? measure_yield<PippinFibers>(window, count)
                             : work == "spawn"   ? measure_spawn<PippinFibers>(window)
                             : work == "channel" ? measure_channel<PippinFibers>(window)
                             : work == "mutex"   ? measure_mutex<PippinFibers>(window)
                             : work == "on_core" ? repeat_for(window, 16, [] { on_core(1, [] {}); })
                                                 : measure_cross_core(window);
  sheet.add({{"work", work}, {"fibers", count}}, result);
}

std::vector<std::uint64_t> counts_for(const std::string& work, const SchedArguments& arguments) {
  if (work != "yield" && work != "timers") return {2};
  if (!arguments.fibers.empty()) return arguments.fibers;
  if (work == "yield") return {2, 1'000, 10'000};
  return {1'000, 100'000};
}

void run_sched_suite(const SchedArguments& arguments) {
  constexpr std::uint64_t kBytesPerFiber = 5 * kKiB;
  for (const std::uint64_t count : arguments.fibers) {
    const runtime::MemoryLimit limit = runtime::memory_limit();
    if (count * kBytesPerFiber <= limit.bytes) continue;
    fail(Errc::kInvalidArgument, "--fibers: {} fibers need {}, and {} is {}", count,
         format_size(count * kBytesPerFiber), limit.origin, format_size(limit.bytes));
  }
  Sheet sheet{"sched"};
  sheet.fill_and_print(arguments.json, [&] {
    for (const std::string& work : arguments.works) {
      const unsigned cores = work == "on_core" || work == "cross-core" ? 2 : 1;
      for (const std::uint64_t count : counts_for(work, arguments)) {
        // Each point gets a new runtime. Otherwise it would reuse the stacks that an earlier point
        // left in the pool.
        run({.cores = cores, .stop_on_signal = true, .stall_threshold = {}},
            [&] { measure_work(sheet, work, arguments.window, count); });
      }
    }
  });
}

}  // namespace

void add_sched_suite(CLI::App& suites) {
  const auto arguments = std::make_shared<SchedArguments>();
  CLI::App& command = *suites.add_subcommand("sched", "Fibers, channels, mutexes and timers");
  arguments->add_flags(command);
  add_list(command, "--only", "Some of " + with_commas(kSchedWorks), arguments->works,
           [](std::string_view text) { return choose("--only", text, kSchedWorks); });
  add_number_list(command, "--fibers", "How many yield (2,1000,10000) or sleep (1000,100000)",
                  arguments->fibers, {1, 2'000'000});
  command.callback([arguments] { run_sched_suite(*arguments); });
}

}  // namespace pippin::bench
