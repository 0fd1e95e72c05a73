#include <thread>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "tests/support/expect_error.h"
#include "tests/support/fibers.h"

namespace pippin {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using test::on_one_core;
using testing::ElementsAre;

TEST(Channels, KeepOrderHoldBackTheSenderAndDrainAfterClosing) {
  on_one_core([] {
    Channel<std::unique_ptr<int>> channel{2};
    int sent = 0;
    Fiber sender = spawn([&] {
      while (channel.send(std::make_unique<int>(sent))) ++sent;
    });
    sleep_for(1ms);
    EXPECT_EQ(sent, 2);
    EXPECT_EQ(**channel.receive(), 0);
    sleep_for(1ms);
    channel.close();
    sender.join();
    std::vector<int> rest;
    while (const auto value = channel.receive()) rest.push_back(**value);
    EXPECT_THAT(rest, ElementsAre(1, 2));
  });
}

TEST(Channels, TellATimeOutFromTheEndAndKeepAValueThatWasNotSent) {
  on_one_core([] {
    Channel<std::string> channel{1};
    std::string text;
    EXPECT_EQ(channel.receive(text, 1ms), ChannelStatus::kTimedOut);
    EXPECT_TRUE(channel.try_send("first"));
    text = "second";
    EXPECT_EQ(channel.send(std::move(text), 1ms), ChannelStatus::kTimedOut);
    EXPECT_EQ(text, "second");  // NOLINT(bugprone-use-after-move)
    channel.close();
    EXPECT_EQ(channel.send(text, 1ms), ChannelStatus::kClosed);
    EXPECT_EQ(channel.receive(text, 1ms), ChannelStatus::kOk);
    EXPECT_EQ(text, "first");
    EXPECT_EQ(channel.receive(text, 1ms), ChannelStatus::kClosed);
  });
}

/// Takes values in one of the ways that there are, until the channel is closed.
template <class AnyChannel>
int receive_all(AnyChannel& channel, int way) {
  for (int sum = 0, value = 0;;) {
    ChannelStatus status = ChannelStatus::kTimedOut;
    if (way == 0) status = channel.receive(value, {});
    if (way == 1) status = channel.receive(value, 3us);
    if (way == 2 && wait_any(5us, channel)) status = channel.receive(value, 0s);
    if (status == ChannelStatus::kClosed) return sum;
    if (status == ChannelStatus::kOk) sum += value;
  }
}

TEST(Channels, LoseNoValueToImpatientReceiversInAnyOrder) {
  simulate({.cores = 3, .seeds = 100, .has_failed = testing::Test::HasFailure}, [] {
    SharedChannel<int> channel{2};
    int sum = 0;
    Fiber sender = spawn([&] {
      for (int i = 1; i <= 40; ++i) channel.send(i);
      channel.close();
    });
    on_each_core([&] {
      const int own = receive_all(channel, static_cast<int>(this_core()));
      sum += own;
    });
    sender.join();
    EXPECT_EQ(sum, 820);
  });
}

TEST(Channels, ConnectThreadsAndCoresBothWays) {
  constexpr int kValues = 3'000;
  SharedChannel<int> inward{4};
  SharedChannel<int> outward{4};
  int sum = 0;
  std::jthread source{[&] {
    for (int i = 0; i < kValues; ++i) inward.send(1);
    inward.close();
  }};
  std::jthread sink{[&] { sum = receive_all(outward, 2); }};
  run({.cores = 2}, [&] {
    on_each_core([&] {
      while (const std::optional<int> value = inward.receive()) outward.send(*value + 1);
    });
    outward.close();
  });
  sink.join();
  EXPECT_EQ(sum, 2 * kValues);
}

TEST(WaitAny, ReturnsTheFirstThatIsReadyOfEveryKind) {
  on_one_core([] {
    Event event;
    Latch latch{1};
    Channel<int> channel{1};
    Promise<> promise;
    const Future<> future = promise.get_future();
    Fiber sleeper = spawn([] { sleep_for(1s); });
    const auto first_after = [&](auto action) {
      spawn(action);
      return wait_any(event, latch, channel, future, sleeper);
    };
    EXPECT_EQ(wait_any(1ms, event, latch, channel, future, sleeper), std::nullopt);
    EXPECT_EQ(first_after([] {}), 4U);
    promise.set_value();
    EXPECT_EQ(wait_any(event, latch, channel, future), 3U);
    spawn([&] { channel.send(1); });
    EXPECT_EQ(wait_any(event, latch, channel), 2U);
    spawn([&] { latch.count_down(); });
    EXPECT_EQ(wait_any(event, latch, channel.room()), 1U);
    spawn([&] { channel.receive(); });
    EXPECT_EQ(wait_any(event, channel.room()), 1U);
  });
}

TEST(WaitAny, AWaiterThatTakesNothingDoesNotSwallowTheWakeUp) {
  on_one_core([] {
    Channel<int> channel{1};
    Fiber watcher = spawn([&] { wait_any(channel); });
    Fiber receiver = spawn([&] { return channel.receive(); });
    yield();
    channel.send(7);
    EXPECT_TRUE(receiver.wait_for(1s));
    EXPECT_EQ(receiver.join(), 7);
  });
}

TEST(Futures, CarryValuesAndFailuresBetweenThreadsAndFibers) {
  Promise<std::unique_ptr<int>> question;
  Promise<int> answer;
  std::jthread thread{
      [asked = question.get_future(), &answer]() mutable { answer.set_value(*asked.get() + 1); }};
  run({.cores = 1}, [&] {
    Future<int> result = answer.get_future();
    EXPECT_FALSE(result.wait_for(1ms));
    question.set_value(std::make_unique<int>(41));
    EXPECT_EQ(result.get(), 42);
    EXPECT_THAT([&] { result.get(); }, FailsWith(Errc::kMisuse, "called before"));
    EXPECT_THAT([&] { answer.set_value(0); }, FailsWith(Errc::kMisuse, "second result"));
  });

  Future<> orphan = Promise<>{}.get_future();
  EXPECT_THAT([&] { orphan.get(); }, FailsWith(Errc::kCancelled, "Promise was destroyed"));
  Promise<> failing;
  failing.set_exception(std::make_exception_ptr(std::range_error{"no"}));
  EXPECT_THROW(failing.get_future().get(), std::range_error);
}

}  // namespace
}  // namespace pippin
