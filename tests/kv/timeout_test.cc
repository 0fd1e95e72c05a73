#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "tests/support/expect_error.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

/// Runs `main` with a store whose every round trip takes a millisecond.
void with_slow_store(FunctionRef<void(const Store&)> main) {
  run({.simulation_seed = 1}, [&] {
    const auto store = Store::open("sim://?round_trip_ns=1000000", {.memory = 16 << 20});
    store.put("key", "old");
    main(store);
  });
}

TEST(StoreTimeouts, ChangeNothingForCallsThatAreInTime) {
  with_slow_store([](const Store& store) {
    EXPECT_TRUE(with_timeout(1s, [&] {
      store.modify("key", [](auto old) { return std::string{*old} + "er"; });
      EXPECT_FALSE(store.insert("key", "other"));
      EXPECT_EQ(store.get("key"), "older");
      EXPECT_TRUE(store.erase("key"));
      EXPECT_EQ(store.get("key"), std::nullopt);
      EXPECT_THROW(store.modify("key", [](auto old) { return std::string{old.value()}; }),
                   std::bad_optional_access);
    }));
  });
}

TEST(StoreTimeouts, EndAReadAtTheDeadlineInAChildToo) {
  with_slow_store([](const Store& store) {
    const Time start = Clock::now();
    EXPECT_FALSE(with_timeout(100us, [&] { spawn([&] { store.get("key"); }).join(); }));
    EXPECT_LT(Clock::now() - start, 200us);
  });
}

TEST(StoreTimeouts, AWriteThatIsCutShortSaysThatItsOutcomeIsUnknown) {
  with_slow_store([](const Store& store) {
    EXPECT_THAT(
        [&] { (void)with_timeout(100us, [&] { store.put("key", std::string(999, 'n')); }); },
        test::FailsWith(Errc::kOutcomeUnknown, "may still take effect"));
    sleep_for(1s);
    EXPECT_EQ(store.get("key"), std::string(999, 'n'));
  });
}

TEST(StoreTimeouts, TheFunctionOfAModifyIsNotCalledOnceItsCallerHasGone) {
  int calls = 0;
  with_slow_store([&](const Store& store) {
    const auto count = [&](auto /*old*/) { return std::to_string(++calls); };
    EXPECT_THROW((void)with_timeout(100us, [&] { store.modify("key", count); }), Error);
  });
  EXPECT_EQ(calls, 0);
}

}  // namespace
}  // namespace pippin::kv
