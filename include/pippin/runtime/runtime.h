#pragma once

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>

#include <pippin/function_ref.h>
#include <pippin/sched/fiber.h>
#include <pippin/sched/time.h>

namespace pippin {

/// How a core asks the kernel for sockets and files.
enum class Io {
  kAuto,  ///< As `PIPPIN_IO` says (`io_uring` or `epoll`); else io_uring if the kernel allows it.
  kUring,
  kEpoll,
};

struct Options {
  /// Threads to run, at most 1,024. With 0, as many as `available_cores()`.
  unsigned cores = 0;

  /// An index into the CPUs that the process may use. Core 0 is pinned to that CPU, core 1 to the
  /// next, and so on, wrapping around. Processes that share a machine should give different values.
  unsigned first_cpu = 0;

  /// Whether to pin cores to CPUs. A process that is mostly idle is better off unpinned.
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

  Io io = Io::kAuto;

  /// The UDP stack: `kernel`, or the user-level stack, as `dpdk://DEVICE?address=IP/PREFIX`. If
  /// empty, `PIPPIN_UDP` decides, and the default is the kernel.
  std::string udp{};

  /// The most threads that `run_blocking` starts, from 1 to 4,096.
  unsigned blocking_threads = 64;

  /// A fiber that runs this long without parking has its backtrace logged. At most 24 hours; 0
  /// turns the check off.
  std::chrono::milliseconds stall_threshold{500};

  /// This signal logs `dump_fibers()`, unless the program has a handler for it. 0 turns that off.
  int dump_signal = SIGQUIT;

  /// Whether an idle core polls without ever sleeping, which saves the cost of each wake-up. Every
  /// core then keeps a CPU fully busy, so each needs a CPU of its own.
  bool busy_poll = false;
};

/// Starts the cores, runs `main` as a fiber on core 0, and stops when it returns: fibers that are
/// still alive are unwound by `Cancelled`, then the services stop. Rethrows what `main` threw.
/// Throws `Errc::kMisuse`, saying who waits for what, if no fiber could ever run again. It blocks
/// the calling thread, and is not for a fiber to call.
void run(const Options& options, FunctionRef<void()> main);

/// How many cores the affinity mask and the cgroup's CPU quota allow this process.
unsigned available_cores();

/// The index of the calling core, below `core_count()`.
unsigned this_core();

/// How many cores the calling fiber's runtime has.
unsigned core_count();

/// A word from the calling core's generator, which a simulation's seed fixes. Not for secrets.
std::uint64_t random_word();

/// Runs `fn` as a fiber on `core`, parks until it ends, and returns its result or rethrows its
/// exception. Cancelling the caller cancels that fiber.
void on_core(unsigned core, FunctionRef<void()> fn);

template <std::invocable Fn, class Result = std::remove_cvref_t<std::invoke_result_t<Fn>>>
  requires(!std::is_void_v<Result>)
Result on_core(unsigned core, Fn&& fn) {
  std::optional<Result> result;
  on_core(core, [&] { result.emplace(fn()); });
  if (!result) sched::report_missing_result();
  return std::move(*result);
}

/// Runs `fn` as a fiber on every core at once, parks until all return, and rethrows the first
/// failure.
void on_each_core(FunctionRef<void()> fn);

/// Every fiber of the runtime, with what it waits for and its backtrace, for people to read. Parks.
std::string dump_fibers();

}  // namespace pippin
