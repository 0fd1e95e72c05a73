// Measures fibers, Pippin's or Boost.Fiber's, and prints one JSON object. Boost.Fiber has pooled
// stacks of the same size, its default scheduler, and the same pinned thread.

#include <ctime>
#include <fstream>
#include <iostream>
#include <map>
#include <vector>

#include <boost/fiber/fiber.hpp>
#include <boost/fiber/operations.hpp>
#include <boost/fiber/pooled_fixedsize_stack.hpp>
#include <fmt/core.h>

#include <pippin/pippin.h>

#include "runtime/machine.h"

namespace {

using namespace std::chrono_literals;
using pippin::Clock;
using Seconds = std::chrono::duration<double>;

struct Pippin {
  static void run(pippin::FunctionRef<void()> main) { pippin::run({.cores = 1}, main); }
  static void yield() { pippin::yield(); }
  auto spawn(auto body) { return pippin::spawn(body); }
  void spawn_and_join(auto body) { spawn(body).join(); }
};

struct Boost {
  static void run(pippin::FunctionRef<void()> main) {
    pippin::runtime::pin_to_cpu(pippin::runtime::allowed_cpus().front());
    main();
  }
  static void yield() { boost::this_fiber::yield(); }
  auto spawn(auto body, boost::fibers::launch launch = boost::fibers::launch::post) {
    return boost::fibers::fiber{launch, std::allocator_arg, stacks, body};
  }
  // Entering the new fiber at once is its faster way.
  void spawn_and_join(auto body) { spawn(body, boost::fibers::launch::dispatch).join(); }

  boost::fibers::pooled_fixedsize_stack stacks{pippin::Options{}.stack_size};
};

void time_into(pippin::Histogram& latencies, auto operation) {
  const pippin::Time start = Clock::now();
  operation();
  latencies.record(static_cast<std::uint64_t>((Clock::now() - start).count()));
}

void print_rate(int operations, pippin::Time start, const pippin::Histogram& latencies) {
  fmt::print("{{\"ops_per_second\": {:.0f}, \"p99_us\": {}}}\n",
             operations / Seconds{Clock::now() - start}.count(),
             static_cast<double>(latencies.percentile(99)) / 1e3);
}

/// The latency is one fiber's, from its yield to its next turn.
template <class Fibers>
void measure_yield() {
  constexpr int kFibers = 1'000;
  constexpr int kRounds = 20'000;
  Fibers fibers;
  pippin::Histogram latencies;
  const auto yielder = [] {
    for (int round = 0; round <= kRounds; ++round) Fibers::yield();
  };
  std::vector<decltype(fibers.spawn(yielder))> others(kFibers - 1);
  for (auto& other : others) other = fibers.spawn(yielder);
  Fibers::yield();

  const pippin::Time start = Clock::now();
  for (int round = 0; round < kRounds; ++round) time_into(latencies, Fibers::yield);
  print_rate(kFibers * kRounds, start, latencies);
  for (auto& other : others) other.join();
}

template <class Fibers>
void measure_spawn() {
  constexpr int kSpawns = 5'000'000;
  constexpr int kSampleEvery = 64;
  Fibers fibers;
  pippin::Histogram latencies;
  int ran = 0;
  const auto spawn_and_join = [&] { fibers.spawn_and_join([&ran] { ++ran; }); };
  const pippin::Time start = Clock::now();
  for (int i = 0; i < kSpawns; ++i) {
    i % kSampleEvery == 0 ? time_into(latencies, spawn_and_join) : spawn_and_join();
  }
  print_rate(ran, start, latencies);
}

/// With the page tables, which the kernel counts apart.
double resident_kibibytes() {
  std::ifstream status{"/proc/self/status"};
  double sum = 0;
  for (std::string word; status >> word;) {
    if (double size = 0; (word == "VmRSS:" || word == "VmPTE:") && status >> size) sum += size;
  }
  return sum;
}

void measure_parked() {
  constexpr int kFibers = 100'000;
  const double before = resident_kibibytes();
  for (int i = 0; i < kFibers; ++i) pippin::spawn([] { pippin::sleep_for(1h); });
  pippin::yield();
  fmt::print("{{\"kib_each\": {}}}\n", (resident_kibibytes() - before) / kFibers);
}

/// Of the whole process, with every core started and a store open that was just in use.
void measure_idle() {
  constexpr Seconds kIdle = 5s;
  const auto store = pippin::kv::Store::open("shm://", {.keys = 1'000});
  pippin::on_each_core([&] { store.put("key", "value"); });
  const std::clock_t before = std::clock();
  pippin::sleep_for(kIdle);
  const double used = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  fmt::print("{{\"percent_of_core\": {}}}\n", 100 * used / kIdle.count());
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> measurements{
      {"yield", [] { Pippin::run(measure_yield<Pippin>); }},
      {"spawn", [] { Pippin::run(measure_spawn<Pippin>); }},
      {"boost-yield", [] { Boost::run(measure_yield<Boost>); }},
      {"boost-spawn", [] { Boost::run(measure_spawn<Boost>); }},
      {"parked", [] { Pippin::run(measure_parked); }},
      {"idle", [] { pippin::run({}, measure_idle); }},
  };
  if (argc == 2 && measurements.contains(argv[1])) {
    measurements.at(argv[1])();
    return 0;
  }
  std::cerr << "usage: fibers yield|spawn|boost-yield|boost-spawn|parked|idle\n";
  return 2;
}
