#include <csignal>

#include "tests/rpc/service.h"
#include "tests/support/memory_node.h"

namespace pippin::rpc::trial {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

/// Where `PIPPIN_TEST_LISTEN` names another fabric, only that.
std::vector<std::string> transports() {
  if (!test::fabric_is_shm()) return {"verbs"};
  return {"tcp", "shm", "sim"};
}

class CallOnTransport : public testing::TestWithParam<std::string> {
 protected:
  static std::string fresh_url() {
    if (GetParam() == "sim") return "sim://server";
    return GetParam() == "tcp" ? "tcp://127.0.0.1:0" : test::unused_url();
  }

  static void on_two_cores(FunctionRef<void()> main) {
    Options options{.cores = 2, .stall_threshold = 0s};
    if (GetParam() == "sim") options.simulation_seed = 1;
    run(options, main);
  }

  /// Runs `fn` on core 0, with a server on core 1.
  void with_server(FunctionRef<void(const Client&)> fn, const ServerOptions& options = {}) {
    on_two_cores([&] {
      on_core(1, [&] {
        const Server server = Server::listen(fresh_url(), handlers_, options);
        url_ = server.url();
        on_core(0, [&] { fn(Client::connect(url_)); });
      });
    });
  }

  trial::Service service_;
  Handlers handlers_ = service_.handlers();
  std::string url_;
};

INSTANTIATE_TEST_SUITE_P(Each, CallOnTransport, testing::ValuesIn(transports()),
                         [](const auto& each) { return each.param; });

TEST_P(CallOnTransport, ManyFibersShareAConnectionAndItsDoorbells) {
  with_server([](const Client& client) {
    FiberGroup callers;
    for (unsigned i = 0; i < 200; ++i) {
      callers.spawn([&, i] {
        for (int round = 0; round < 3; ++round) {
          const std::string text = noise(i, i);
          EXPECT_EQ(client.call(kEcho, {.delay_us = i % 3 * 100, .text = text})->text, text);
        }
      });
    }
    callers.join();
    const CoreContext::Counters& counters = CoreContext::here().counters();
    EXPECT_EQ(counters.connections[0], 1U);
    EXPECT_EQ(counters.frames, 600U);
    EXPECT_LT(counters.doorbells, 410U);  // Those of the first round leave together.
  });
}

TEST_P(CallOnTransport, EverySizeArrivesWholeAndLargeFieldsAreNotCopied) {
  with_server([](const Client& client) {
    const std::size_t largest = GetParam() == "verbs" ? 3 * kMiB : 64 * kMiB;
    const std::string text = noise(largest);
    for (const std::size_t size : {0UL, 8'170UL, 65'524UL, 65'525UL, 256 * kKiB - 12, largest}) {
      const std::string_view part = std::string_view{text}.substr(0, size);
      EXPECT_TRUE(client.call(kEcho, {.text = part}, 100s)->text == part) << size;
    }
    EXPECT_EQ(CoreContext::here().counters().copied_bytes, 6 * encoded_size(Echo{}));

    const Buffer too_large{kMaxMessageSize};
    EXPECT_THAT([&] { client.call(kEcho, {.text = as_text(too_large.bytes())}); },
                FailsWith(Errc::kInvalidArgument, "limit"));
  });
}

TEST_P(CallOnTransport, AMessageWithMoreSegmentsThanTheDeviceTakesArrives) {
  on_two_cores([&] {
    const Server server = Server::listen(fresh_url(), handlers_, {.copy_below = 1});
    const auto client = Client::connect(server.url(), {.copy_below = 1});
    const Buffer buffer{4'000};
    std::ranges::copy(std::as_bytes(std::span<const char>{noise(4'000)}), buffer.bytes().begin());
    for (const std::size_t count : {100, 3'000}) {
      std::vector<std::string_view> texts;
      for (std::size_t i = 0; i < count; ++i)
        texts.push_back(as_text(buffer.bytes().subspan(i, 300)));
      const Reply reply = client.call(kEcho, {.texts = texts});
      EXPECT_TRUE(std::ranges::equal(reply->texts, texts));
    }
  });
}

TEST_P(CallOnTransport, AnAlignedFieldArrivesAligned) {
  using Page = Aligned<std::string_view, 4'096>;
  const Method<Page, std::uint64_t> place{"place"};
  handlers_.on(place,
               [](const Page& page) { return reinterpret_cast<std::uint64_t>(page.data()); });
  with_server([&](const Client& client) {
    for (const std::size_t size : {1, 4'096, 100'000}) {
      EXPECT_EQ(*client.call(place, noise(size)) % 4'096, 0U);
    }
  });
}

TEST_P(CallOnTransport, WhatAHandlerThrowsIsThrownAtTheCaller) {
  const Method<int, std::string_view> fussy{"fussy"};
  handlers_.on(fussy, [](int which, Call& call) -> std::string_view {
    if (which == 0) throw Error{Errc::kFull, "no \"room\"\n"};
    if (which == 1) throw std::out_of_range{"too far"};
    return call.keep(noise(100'000));
  });
  with_server([&](const Client& client) {
    EXPECT_THAT([&] { client.call(fussy, 0); }, FailsWith(Errc::kFull, "no \"room\"\n"));
    EXPECT_THAT([&] { client.call(fussy, 1); }, FailsWith(Errc::kFailed, "too far"));
    EXPECT_THROW(client.call(fussy, 1), RemoteError);
    const Reply reply = client.call(fussy, 2);
    EXPECT_TRUE(*reply == noise(100'000));
  });
}

TEST_P(CallOnTransport, AMismatchIsNamedAndAnAddedFieldIsNone) {
  struct NewEcho {
    std::uint32_t delay_us;
    std::vector<std::string> texts;
    std::string text;
    Added<int> mood;
  };
  with_server([&](const Client& client) {
    EXPECT_THAT(
        [&] { client.call(Method<int, Echo>{"echo"}, 1); },
        FailsWith(Errc::kIncompatible, "request is \"i32\" here and \"{u32,[[u8]],[u8]}\""));
    EXPECT_THAT([&] { client.call(Method<Echo, int>{"echo"}, {}); },
                FailsWith(Errc::kIncompatible, "response"));
    EXPECT_THAT([&] { client.call(Method<Echo>{"ehco"}, {}); },
                FailsWith(Errc::kNotFound, "\"echo\""));
    EXPECT_EQ(service_.calls, 0);
    const NewEcho echoed = *client.call(Method<NewEcho, NewEcho>{"echo"}, {0, {}, "hello", 5});
    EXPECT_EQ(echoed.text, "hello");
    EXPECT_FALSE(echoed.mood);
  });
}

TEST_P(CallOnTransport, ADeadlineOrACancelledCallerUnwindsTheHandler) {
  with_server([&](const Client& client) {
    Fiber caller = spawn([&] { client.call(kHang, {}, 1h); });
    ASSERT_TRUE(eventually([&] { return service_.running == 1; }));
    caller.cancel();
    caller.join();
    EXPECT_TRUE(eventually([&] { return service_.running == 0; }));

    EXPECT_THAT([&] { client.call(kHang, {}, 20ms); },
                FailsWith(Errc::kTimedOut, "may or may not"));
    EXPECT_EQ(client.call(kEcho, {.text = "on"})->text, "on");
    EXPECT_TRUE(eventually([&] { return service_.running == 0; }));
    EXPECT_EQ(CoreContext::here().meter(Side::kClient, "hang").calls,
              (std::array<std::uint64_t, 4>{0, 0, 1, 1}));
  });
}

TEST_P(CallOnTransport, CallsBeyondTheCreditsWaitAtTheClient) {
  with_server(
      [&](const Client& client) {
        FiberGroup callers;
        for (int i = 0; i < 40; ++i)
          callers.spawn([&] { client.call(kEcho, {.delay_us = 5'000}); });
        callers.join();
        EXPECT_EQ(service_.most_running, 4);

        for (int i = 0; i < 4; ++i) callers.spawn([&] { client.call(kHang, {}); });
        yield();
        EXPECT_THAT([&] { client.call(kEcho, {}, 10ms); }, FailsWith(Errc::kTimedOut, "not sent"));
        callers.cancel();
      },
      {.max_calls = 4});
}

TEST_P(CallOnTransport, SmallCallsOvertakeALargeOne) {
  with_server([&](const Client& client) {
    const Buffer large{GetParam() == "verbs" ? 4 * kMiB : 64 * kMiB};
    const Fiber slow = spawn([&] { client.call(kEcho, {.text = as_text(large.bytes())}, 100s); });
    yield();
    for (int i = 0; i < 2; ++i) client.call(kEcho, {});
    EXPECT_EQ(service_.calls, 2);
    EXPECT_TRUE(slow.wait_for(100s));
  });
}

TEST_P(CallOnTransport, AStoppingServerFinishesItsCallsAndTheClientFindsTheNext) {
  on_two_cores([&] {
    Server server = Server::listen(fresh_url(), handlers_, {.all_cores = true});
    const std::string url = server.url();
    const auto client = Client::connect(url);
    Fiber slow = spawn([&] { return std::string{client.call(kEcho, {50'000, {}, "slow"})->text}; });
    ASSERT_TRUE(eventually([&] { return service_.calls == 1; }));
    server.stop();
    EXPECT_EQ(slow.join(), "slow");

    Fiber early = spawn([&] { on_each_core([&] { client.call(kEcho, {}); }); });
    sleep_for(30ms);
    server = Server::listen(url, handlers_, {.all_cores = true});
    early.join();
    EXPECT_EQ(CoreContext::here().counters().reconnections, 1U);

    Fiber doomed = spawn([&] { client.call(kHang, {}); });
    ASSERT_TRUE(eventually([&] { return service_.running == 1; }));
    const auto impatient = Client::connect(url, {.reconnect_timeout = 0s});
    server.stop(10ms);
    EXPECT_THAT([&] { doomed.join(); },
                FailsWith(Errc::kConnectionLost, "may or may not have run"));
    sleep_for(100ms);
    EXPECT_THAT([&] { impatient.call(kEcho, {}); }, FailsWith(Errc::kUnavailable, url));
    EXPECT_THAT([&] { Client::connect(url); }, FailsWith(Errc::kUnavailable, "cannot connect"));
  });
}

TEST_P(CallOnTransport, StoppingTheRuntimeEndsCallsInFlight) {
  std::optional<Client> outliving;
  std::optional<Server> server;
  on_two_cores([&] {
    server = Server::listen(fresh_url(), handlers_, {.all_cores = true});
    outliving = Client::connect(server->url());
    on_each_core([&] { spawn([client = *outliving] { client.call(kHang, {}); }); });
    ASSERT_TRUE(eventually([&] { return service_.running == 2; }));
  });
  EXPECT_EQ(service_.running, 0);
  EXPECT_THAT([&] { outliving->call(kEcho, {}); }, FailsWith(Errc::kMisuse, "runtime"));
}

struct BenchText {
  std::string_view text;
};

TEST_P(CallOnTransport, AServerThatIsPausedOrKilledHangsNobody) {
  if (GetParam() == "sim") GTEST_SKIP() << "a simulation has no other process";
  test::Process server{test::pippin_command({"bench", "rpc", "--serve", "--url", fresh_url()})};
  const std::string url = server.await_line("listening on ");
  const Method<BenchText, BenchText> echo{"bench.echo"};
  run({.cores = 1}, [&] {
    const auto client = Client::connect(url);
    server.signal(SIGSTOP);
    sleep_for(50ms);
    for (const std::size_t size : {60 * kKiB, 8 * kMiB}) {
      const std::string gone_afterwards = noise(size);
      EXPECT_THAT([&] { client.call(echo, {gone_afterwards}, 50ms); },
                  FailsWith(Errc::kTimedOut, "time"));
    }
    server.signal(SIGCONT);
    EXPECT_EQ(client.call(echo, {"again"})->text, "again");

    server.signal(SIGSTOP);
    sleep_for(50ms);
    Fiber waiting = spawn([&] { client.call(echo, {}); });
    sleep_for(10ms);
    server.signal(SIGKILL);
    EXPECT_THAT([&] { waiting.join(); }, FailsWith(Errc::kConnectionLost, "bench.echo"));
  });
}

TEST(RpcOnSoftRoce, ABufferIsSentFromWhereItIsAndOtherMemoryIsStaged) {
  if (test::fabric_is_shm()) GTEST_SKIP() << "it needs the guest of tools/softroce-vm";
  trial::Service service;
  run({.cores = 1}, [&] {
    const Server server = Server::listen(test::unused_url(), service.handlers());
    const auto client = Client::connect(server.url());
    const Buffer buffer{kMiB};
    client.call(kEcho, {.text = as_text(buffer.bytes())});
    EXPECT_LT(CoreContext::here().counters().staged_bytes, kKiB);  // Nor has the echo been copied.
    client.call(kEcho, {.text = noise(kMiB)});
    EXPECT_GT(CoreContext::here().counters().staged_bytes, kMiB);
  });
}

}  // namespace
}  // namespace pippin::rpc::trial
