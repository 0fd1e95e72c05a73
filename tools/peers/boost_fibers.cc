// Usage: boost_fibers WORK FIBERS
//
// The work of `pippin bench sched` on Boost.Fiber, for a second, reported in the same fields.

#include <iostream>

#include <boost/fiber/buffered_channel.hpp>
#include <boost/fiber/fiber.hpp>
#include <boost/fiber/mutex.hpp>
#include <boost/fiber/operations.hpp>
#include <boost/fiber/pooled_fixedsize_stack.hpp>
#include <boost/fiber/unbuffered_channel.hpp>
#include <fmt/format.h>

#include "apps/bench/fiber_work.h"
#include "runtime/machine.h"

namespace {

namespace fibers = boost::fibers;

template <class Queue, std::size_t... kCapacity>
struct BoostChannel {
  void send(int value) { channel.push(value); }
  bool receive(int& value) { return channel.pop(value) == fibers::channel_op_status::success; }
  void close() { channel.close(); }

  Queue channel{kCapacity...};
};

struct BoostFibers {
  using Mutex = fibers::mutex;
  using Channel = BoostChannel<fibers::buffered_channel<int>, 2>;

  static void yield() { boost::this_fiber::yield(); }
  auto spawn(auto body, fibers::launch launch = fibers::launch::post) {
    return fibers::fiber{launch, std::allocator_arg, stacks, body};
  }
  // Entering the new fiber at once is its faster way.
  void spawn_and_join(auto body) { spawn(body, fibers::launch::dispatch).join(); }

  // The odd size keeps the tops of the stacks from competing for the same sets of the cache.
  fibers::pooled_fixedsize_stack stacks{pippin::Options{}.stack_size + 4096 + 256};
};

std::optional<pippin::bench::Measurement> measure(std::string_view work, std::uint64_t count) {
  using namespace pippin::bench;  // NOLINT(google-build-using-namespace)
  using Unbuffered = BoostChannel<fibers::unbuffered_channel<int>>;
  constexpr std::chrono::seconds kWindow{1};
  if (work == "yield") return measure_yield<BoostFibers>(kWindow, count);
  if (work == "spawn") return measure_spawn<BoostFibers>(kWindow);
  if (work == "channel") return measure_channel<BoostFibers>(kWindow);
  if (work == "unbuffered") return measure_channel<BoostFibers, Unbuffered>(kWindow);
  if (work == "mutex") return measure_mutex<BoostFibers>(kWindow);
  return std::nullopt;
}

}  // namespace

int main(int argc, char** argv) {
  pippin::runtime::pin_to_cpu(pippin::runtime::allowed_cpus().front());
  const auto result = argc == 3 ? measure(argv[1], std::stoul(argv[2])) : std::nullopt;
  if (!result) {
    std::cerr << "usage: boost_fibers yield|spawn|channel|unbuffered|mutex FIBERS\n";
    return 2;
  }
  fmt::print("{{\"ops_per_second\": {:.0f}, \"p99_us\": {}}}\n", result->rate(),
             result->microseconds_at(99));
}
