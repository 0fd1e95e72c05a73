#include "tests/rpc/service.h"

namespace pippin::rpc::trial {
namespace {

using namespace std::chrono_literals;

struct Tally {
  int answered = 0;
  int timed_out = 0;
  int lost = 0;
  int cancelled = 0;
};

/// The request spells its own seed, so that a server can tell if its memory was used too late.
void call_at_random(const Client& client, Tally& tally) {
  const std::uint64_t seed = random_word();
  std::string text = noise(sizeof seed + random_word() % (2U << random_word() % 20), seed);
  std::memcpy(text.data(), &seed, sizeof seed);
  const auto some_time = [] {
    return std::chrono::microseconds{random_word() % (2U << random_word() % 14)};
  };
  try {
    const bool finished = with_timeout(4 * some_time(), [&] {
      const auto delay = static_cast<std::uint32_t>(random_word() % 2 * 20);
      const Reply reply = client.call(kEcho, {.delay_us = delay, .text = text}, 4 * some_time());
      EXPECT_TRUE(reply->text == text);
    });
    ++(finished ? tally.answered : tally.cancelled);
  } catch (const Error& error) {
    const bool was_lost = error.code() == Errc::kConnectionLost;
    EXPECT_TRUE(was_lost || error.code() == Errc::kTimedOut) << error.what();
    EXPECT_THAT(error.what(), testing::Not(testing::HasSubstr("protocol")));
    ++(was_lost ? tally.lost : tally.timed_out);
  }
  std::ranges::fill(text, '!');
}

Handlers checking_handlers(std::set<std::uint64_t>& seen) {
  return Handlers{}.on(kEcho, [&seen](const Echo& echo) {
    const auto seed = load<std::uint64_t>(std::as_bytes(std::span{echo.text}).data());
    EXPECT_TRUE(seen.insert(seed).second) << "a request ran twice";
    EXPECT_TRUE(echo.text.substr(sizeof seed) == noise(echo.text.size(), seed).substr(sizeof seed));
    if (echo.delay_us != 0) sleep_for(std::chrono::microseconds{echo.delay_us});
    return echo;
  });
}

TEST(SimulatedCalls, KeepTheirPromisesAmidTimeOutsCancellingAndRestarts) {
  Tally tally;
  simulate({.cores = 3, .seeds = 60, .has_failed = testing::Test::HasFailure}, [&] {
    std::set<std::uint64_t> seen;
    const Handlers handlers = checking_handlers(seen);
    const ServerOptions options{.all_cores = true, .max_calls = 1U << random_word() % 5};
    const auto listen = [&] { return Server::listen("sim://x?network=unruly", handlers, options); };
    Server server = listen();
    const auto client = Client::connect("sim://x");
    FiberGroup restarter;
    restarter.spawn([&] {
      for (int i = 0; i < 2; ++i) {
        sleep_for(std::chrono::microseconds{random_word() % 2'000});
        server.stop(std::chrono::microseconds{random_word() % 2 * 200});
        server = listen();
      }
    });
    on_each_core([&] {
      FiberGroup callers;
      for (int i = 0; i < 5; ++i) {
        callers.spawn([&] {
          for (int round = 0; round < 10; ++round) call_at_random(client, tally);
        });
      }
    });
    restarter.join();
    sleep_for(1s);

    // No credit has been lost: as many calls as ever run at once.
    const Time began = Clock::now();
    FiberGroup callers;
    for (std::uint64_t i = 0; i < options.max_calls; ++i) {
      callers.spawn(
          [&, i] { client.call(kEcho, {.delay_us = 1'000'000, .text = as_text(bytes_of(i))}); });
    }
    callers.join();
    EXPECT_LT(Clock::now() - began, 2s);
  });
  for (const int count : {tally.answered, tally.timed_out, tally.lost, tally.cancelled}) {
    EXPECT_GT(count, 20);
  }
}

TEST(SimulatedCalls, AWaitForCreditsCountsAgainstTheHandlersDeadline) {
  run({.simulation_seed = 1}, [] {
    const Method<Nothing, std::int64_t> when{"when"};
    trial::Service service;
    Handlers handlers = service.handlers();
    handlers.on(when,
                [](Nothing, Call& call) { return call.deadline().time_since_epoch().count(); });
    const Server server = Server::listen("sim://x", handlers, {.max_calls = 1});
    const auto client = Client::connect("sim://x");
    spawn([&] { client.call(kEcho, {.delay_us = 800'000}); });
    yield();
    const Time deadline = Clock::now() + 1s;
    EXPECT_LT(Time{Duration{*client.call(when, {}, deadline)}} - deadline, 2ms);
  });
}

TEST(SimulatedCalls, ASmallCallWaitsOnlyForWhatIsOnTheWire) {
  run({.cores = 2, .simulation_seed = 1}, [] {
    trial::Service service;
    const Server server = Server::listen("sim://x?gigabits=10", service.handlers());
    on_core(1, [] {
      const auto client = Client::connect("sim://x");
      const Buffer large{64 * kMiB};
      const Fiber slow = spawn([&] { client.call(kEcho, {.text = as_text(large.bytes())}); });
      int calls = 0;
      for (; !slow.wait_for(0s); ++calls) client.call(kEcho, {}, 1ms);
      EXPECT_GT(calls, 100);
    });
  });
}

}  // namespace
}  // namespace pippin::rpc::trial
