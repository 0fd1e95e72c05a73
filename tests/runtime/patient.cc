// Usage: patient hog|block|deadlock|future|idle|crash|service [busy]
//
// A program that has one of the troubles which Pippin should help to find.

#include <unistd.h>

#include <iostream>

#include <pippin/pippin.h>

#include "sched/scheduler.h"

using namespace std::chrono_literals;

// Each ends in a statement of its own, so that its frame is still there.
namespace patient {

volatile int steps = 0;

[[gnu::noinline]] void count_for_a_second() {
  for (const auto end = pippin::Clock::now() + 1s; pippin::Clock::now() < end;) steps = steps + 1;
}

[[gnu::noinline]] void sleep_in_the_kernel() {
  std::cout << "unslept seconds: " << ::sleep(1) << std::endl;  // NOLINT(*-mt-unsafe)
}

[[gnu::noinline]] void take_both(pippin::Mutex& first, pippin::Mutex& second) {
  const std::scoped_lock outer{first};
  pippin::yield();
  const std::scoped_lock inner{second};
  steps = 0;
}

[[gnu::noinline]] void wait_for_news(const pippin::Event& news) {
  news.wait();
  steps = 1;
}

[[gnu::noinline]] void crash() { std::abort(); }

/// A service's fiber fails, while one of the program waits for it in a way that nothing can end.
void lose_a_service() {
  pippin::sched::Scheduler& scheduler = pippin::sched::Scheduler::here();
  pippin::sched::FiberSet family;
  scheduler.spawn(family, {pippin::sched::Role::kService}, [] { throw std::runtime_error{"lost"}; })
      .set_name("keeper");
  for (;;) scheduler.park();
}

void suffer(std::string_view trouble) {
  std::array<pippin::Mutex, 2> mutexes;
  const pippin::Event news;
  pippin::Promise<> promise;
  pippin::FiberGroup group;
  if (trouble == "hog") group.spawn({.name = "counter"}, count_for_a_second);
  if (trouble == "block") group.spawn({.name = "sleeper"}, sleep_in_the_kernel);
  pippin::run_blocking([] {});  // An idle thread of the pool ends no wait.
  if (trouble == "future") pippin::on_core(1, [&] { promise.get_future().get(); });
  if (trouble == "service") lose_a_service();
  if (trouble == "deadlock") {
    group.spawn({.name = "left"}, [&] { take_both(mutexes[0], mutexes[1]); });
    group.spawn({.name = "right"}, [&] { take_both(mutexes[1], mutexes[0]); });
  }
  if (trouble == "idle" || trouble == "crash") {
    for (int i = 0; i < 100; ++i) group.spawn({.name = "reader"}, [&] { wait_for_news(news); });
    pippin::yield();
    if (trouble == "crash") crash();
    std::cout << "ready" << std::endl;
    pippin::sleep_for(1h);
  }
  group.join();
}

}  // namespace patient

int main(int argc, char** argv) try {
  pippin::run({.cores = 2, .stop_on_signal = true, .stall_threshold = 200ms, .busy_poll = argc > 2},
              [&] { patient::suffer(argc > 1 ? argv[1] : ""); });
} catch (const pippin::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
