#include <array>

#include <gtest/gtest.h>

#include "tests/kv/history.h"
#include "tests/kv/policies.h"
#include "tests/support/stepper.h"
#include "tests/support/usage.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;
using test::History;
using enum Operation;

constexpr std::array kWrites{kPut, kUpdate, kInsert, kErase, kModify};

TEST(Checker, RefutesALostWriteAndTwoWinningInserts) {
  History lost{"key", "old"};
  lost.add({.operation = kPut, .argument = "new", .began = 1, .ended = 2});
  History overlapping = lost;
  lost.add({.operation = kGet, .began = 3, .ended = 4, .seen = "old"});
  overlapping.add({.operation = kGet, .began = 0, .ended = 4, .seen = "old"});
  EXPECT_FALSE(lost.is_linearizable());
  EXPECT_TRUE(overlapping.is_linearizable());

  History twice{"key", std::nullopt};
  twice.add({.operation = kInsert, .argument = "a", .began = 1, .ended = 3, .result = true});
  twice.add({.operation = kInsert, .argument = "b", .began = 2, .ended = 4, .result = true});
  EXPECT_FALSE(twice.is_linearizable());
}

class Linearizable : public testing::TestWithParam<const char*> {
 protected:
  static Store open(rdma::Options fabric = {}) {
    return Store::open("shm://", {.memory = 4 * kMiB,
                                  .keys = 1,
                                  .sync = GetParam(),
                                  .queue_timeout = 1ms,
                                  .fabric = std::move(fabric)});
  }
};

/// Has three clients on each of cores 1 to 3 make random calls on one key, half of them
/// `favourite`. Meanwhile one of those cores may stand still for longer than a queue waits.
void race(const Store& store, test::Stepper& stepper, Random& random, Operation favourite,
          History& history) {
  FiberGroup clients;
  for (unsigned client = 0; client < 9; ++client) {
    clients.spawn([&, client] {
      on_core(1 + client % 3, [&] {
        for (int i = 0; i < 4; ++i) {
          const auto any = static_cast<Operation>(random.below(kOperations));
          history.call(store, random.below(2) == 0 ? favourite : any);
        }
      });
    });
  }
  if (random.below(4) == 0) {
    const auto victim = static_cast<unsigned>(1 + random.below(3));
    stepper.pause(victim, random.below(40));
    sleep_for(Duration{random.below(4'000'000)});
    stepper.resume(victim);
  }
  clients.join();
}

TEST_P(Linearizable, UnderRandomRacesAndPauses) {
  const char* const asked = std::getenv("PIPPIN_TEST_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  const std::uint64_t seeds =
      (asked != nullptr ? std::stoul(asked) : 16) / (test::kSanitized ? 4 : 1);
  Statistics last;
  for (std::uint64_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    test::Stepper stepper{4, seed};
    stepper.run([&] {
      Random random{seed};
      // A shallow queue splits batches, so that other cores' verbs fall between their verbs.
      const Store store = open({.queue_depth = seed % 2 == 0 ? 1U : 128U});
      History::Value value;
      for (int round = 0; round < 60; ++round) {
        History history{"key", value};
        race(store, stepper, random, kWrites[round % 8 % kWrites.size()], history);
        value = history.call(store, kGet);
        ASSERT_TRUE(history.is_linearizable()) << "seed " << seed << ", round " << round;
      }
      last = store.statistics();
    });
  }
  // The races reached the paths that the policy has.
  const std::string policy = GetParam();
  EXPECT_GT(last.cas_failures, 0U);
  EXPECT_EQ(last.absorbed > 0, policy == "auto");
  EXPECT_EQ(last.combined_locally > 0, policy == "auto" || policy.find("combine") != policy.npos);
  EXPECT_EQ(last.queued > 0, !policy.starts_with("optimistic"));
  if (policy == "cider") {
    EXPECT_GT(last.combined_globally, 0U);
    EXPECT_GT(last.queue_timeouts, 0U);
  }
}

// A leader reads; another core's write returns; a third write joins the leader, whose CAS loses.
TEST_P(Linearizable, WhereverALeaderStandsStillWhileItIsOvertakenAndJoined) {
  test::Stepper stepper{2, 0};
  stepper.run([&] {
    const Store store = open();
    const auto play = [&](bool present, int steps, std::array<Operation, 3> writes) {
      on_core(1, [&] { present ? store.put("key", "old") : void(store.erase("key")); });
      History history{"key", present ? History::Value{"old"} : std::nullopt};
      bool overtaken = false;
      stepper.pause(1, steps);
      Fiber pair = spawn([&] {
        on_core(1, [&] {
          Fiber joiner = spawn([&] {
            while (!overtaken) yield();
            history.call(store, writes[2]);
          });
          history.call(store, writes[0]);
          joiner.join();
        });
      });
      sleep_for(20us);
      history.call(store, writes[1]);
      overtaken = true;
      stepper.resume(1);
      pair.join();
      history.call(store, kGet);
      return history.is_linearizable();
    };
    for (std::size_t mix = 0; mix < 125; ++mix) {
      for (int variant = 0; variant < 12; ++variant) {
        const std::array writes{kWrites[mix % 5], kWrites[mix / 5 % 5], kWrites[mix / 25]};
        ASSERT_TRUE(play(variant % 2 == 0, 1 + variant / 2, writes)) << mix << ", " << variant;
      }
    }
  });
}

// A put reads its slot; the key is erased; other keys take the slot, and are overwritten blindly.
TEST_P(Linearizable, WhenAnotherKeyTakesTheSlotOfAPutThatStandsStill) {
  test::Stepper stepper{2, 0};
  stepper.run([&] {
    const Store store = open();
    for (int steps = 1; steps <= 6; ++steps) {
      on_core(1, [&] { store.put("key", "old"); });
      stepper.pause(1, steps);
      Fiber slow = spawn([&] { on_core(1, [&] { store.put("key", "new"); }); });
      sleep_for(20us);
      const bool was_done = store.get("key") == "new";
      store.erase("key");
      for (int i = 0; i < 400; ++i) store.put(std::to_string(i % 200), "another key");
      stepper.resume(1);
      slow.join();
      EXPECT_EQ(store.get("key").has_value(), !was_done) << steps;
      for (int i = 0; i < 200; ++i) {
        EXPECT_EQ(store.get(std::to_string(i)), "another key");
        store.erase(std::to_string(i));
      }
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Policies, Linearizable, test::every_policy(), test::name_of_policy);

}  // namespace
}  // namespace pippin::kv
