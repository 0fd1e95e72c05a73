// Races that are staged step by step. `pippin sim` plays the random ones.

#include <array>

#include <gtest/gtest.h>

#include <pippin/pippin.h>

#include "kv/store/open.h"
#include "rdma/open/fabrics.h"
#include "testing/history/checker.h"
#include "testing/sim/caller.h"
#include "tests/kv/policies.h"
#include "tests/support/stepper.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;
using enum Operation;

constexpr std::array kWrites{kPut, kUpdate, kInsert, kErase, kModify};

class Linearizable : public testing::TestWithParam<std::string> {
 protected:
  Options options_{.memory = 4 * kMiB, .sync = GetParam(), .queue_timeout = 1ms};
};

// A leader reads; another core's write returns; a third write joins the leader, whose CAS loses.
TEST_P(Linearizable, WhereverALeaderStallsWhileItIsOvertakenAndJoined) {
  test::Stepper stepper{2, 0};
  stepper.run([&] {
    const runtime::PerCore<Client> store{
        "a store", client_starter(rdma::open_fabric({"shm", ""}, {}, options_.memory), options_)};
    const auto play = [&](bool present, int steps, std::array<Operation, 3> writes) {
      sim::Caller caller;
      const auto call = [&](Operation operation) { caller.call({store.here()}, operation, "key"); };
      store.here().write(kErase, "key", {});
      on_core(1, [&] { call(present ? kPut : kErase); });
      bool overtaken = false;
      stepper.pause(1, steps);
      Fiber pair = spawn([&] {
        on_core(1, [&] {
          Fiber joiner = spawn([&] {
            while (!overtaken) yield();
            call(writes[2]);
          });
          call(writes[0]);
          joiner.join();
        });
      });
      sleep_for(20us);
      call(writes[1]);
      overtaken = true;
      stepper.resume(1);
      pair.join();
      call(kGet);
      return examine(caller.history(), check::Deadline::max()).verdict ==
             check::Verdict::kLinearizable;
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
TEST_P(Linearizable, WhenAnotherKeyTakesTheSlotOfAPutThatStalls) {
  test::Stepper stepper{2, 0};
  stepper.run([&] {
    const Store store = Store::open("shm://", options_);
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
