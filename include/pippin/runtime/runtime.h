#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include <pippin/function_ref.h>

namespace pippin {

struct Options {
  /// Threads to run, at most 1,024. With 0, as many as `available_cores()`.
  unsigned cores = 0;

  /// Core 0 is pinned to this one of the CPUs that the process may use, core 1 to the next, and so
  /// on around. Processes that share a machine give different values.
  unsigned first_cpu = 0;

  /// Whether to pin at all. A process that is mostly idle is better off without.
  bool pin = true;

  /// Bytes of stack per fiber, from 32 KiB to 64 MiB. Only the pages that are touched cost memory.
  std::size_t stack_size = std::size_t{128} * 1024;

  /// Where to serve Prometheus metrics: `PORT` (on loopback) or `HOST:PORT`. Empty for nowhere.
  std::string metrics{};

  /// Whether SIGINT and SIGTERM stop the runtime, making `run` throw `Errc::kInterrupted`.
  bool stop_on_signal = false;

  /// With a seed, all cores run in the calling thread on virtual time, the same way every time, and
  /// their stores are at `sim://`. `cores` then defaults to 1.
  std::optional<std::uint64_t> simulation_seed{};
};

/// Starts the cores, runs `main` as a fiber on core 0, and stops when it returns: fibers that are
/// still alive are unwound by `Cancelled`, then the services stop. Rethrows what `main` threw.
void run(const Options& options, FunctionRef<void()> main);

/// How many cores the affinity mask and the cgroup's CPU quota allow this process.
unsigned available_cores();

/// The index of the calling core, below `core_count()`.
unsigned this_core();

/// How many cores the calling fiber's runtime has.
unsigned core_count();

/// Runs `fn` as a fiber on `core`, parks until it returns, and rethrows what it threw. Cancelling
/// the caller cancels that fiber.
void on_core(unsigned core, FunctionRef<void()> fn);

/// Runs `fn` as a fiber on every core at once, parks until all return, and rethrows the first
/// failure.
void on_each_core(FunctionRef<void()> fn);

}  // namespace pippin
