#include <pippin/pippin.h>

#include "apps/bench/suite.h"
#include "base/random.h"

namespace pippin::bench {
namespace {

struct LockArguments : FabricArguments {
  std::vector<std::uint64_t> clients{1, 16, 256};
  std::vector<std::uint64_t> names{1, 1000};
  std::vector<std::uint64_t> readers{0, 90};
  Duration hold{};
};

struct LockPoint {
  std::uint64_t clients;
  std::uint64_t names;
  std::uint64_t readers;
};

/// An operation takes a lock, holds it, and frees it.
Measurement measure_lock_core(const kv::Locks& locks, const LockArguments& arguments,
                              const LockPoint& point) {
  Stopwatch stopwatch{arguments.window};
  const auto take_turn = [&] {
    const std::string name = std::to_string(scale_to(random_word(), point.names));
    const bool shared = scale_to(random_word(), 100) < point.readers;
    kv::Lease lease = shared ? locks.lock_shared(name) : locks.lock(name);
    if (arguments.hold > Duration::zero()) sleep_for(arguments.hold);
    lease.unlock();
  };
  FiberGroup clients{OnFailure::kCancelOthers};
  for (std::uint64_t i = 0; i < point.clients; ++i) {
    clients.spawn([&] { stopwatch.repeat(take_turn); });
  }
  clients.join();
  return stopwatch.result();
}

void measure_locks(Sheet& sheet, const LockArguments& arguments) {
  const auto locks =
      kv::Locks::open(arguments.fabric, {.table = "bench", .fabric = arguments.options});
  for (const std::uint64_t names : arguments.names) {
    for (const std::uint64_t readers : arguments.readers) {
      for (const std::uint64_t clients : arguments.clients) {
        std::vector<Measurement> of_core(core_count());
        on_each_core([&] {
          of_core[this_core()] = measure_lock_core(locks, arguments, {clients, names, readers});
        });
        for (const Measurement& each : std::span{of_core}.subspan(1)) of_core.front() += each;
        sheet.add({{"names", names}, {"reader_percent", readers}, {"clients_per_core", clients}},
                  of_core.front());
      }
    }
  }
}

}  // namespace

void add_lock_suite(CLI::App& suites) {
  const auto arguments = std::make_shared<LockArguments>();
  CLI::App& command = *suites.add_subcommand("lock", "Taking and freeing locks on a memory node");
  arguments->add_flags(command);
  add_number_list(command, "--clients", "Fibers on each core (1,16,256)", arguments->clients,
                  {1, 100'000});
  add_number_list(command, "--names", "How many locks they choose from (1,1000)", arguments->names,
                  {1, 1'000'000});
  add_number_list(command, "--readers", "The percentage of shared locks (0,90)", arguments->readers,
                  {0, 100});
  apps::add_duration_flag(command, "--hold", arguments->hold,
                          "How long to hold a lock (not at all)");
  command.callback([arguments] {
    Sheet sheet{"lock"};
    arguments->run(sheet, [&] { measure_locks(sheet, *arguments); });
  });
}

}  // namespace pippin::bench
