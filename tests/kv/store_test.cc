#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "kv/format/record.h"
#include "tests/kv/against_a_map.h"
#include "tests/support/expect_error.h"
#include "tests/support/stepper.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using test::random_bytes;
using testing::StrEq;
using testing::ThrowsMessage;
using Old = std::optional<std::string_view>;

void with_store(const Options& options, FunctionRef<void(const Store&)> body) {
  test::Stepper{1, 0}.run([&] { body(Store::open("shm://", options)); });
}

const Options kSmall{.memory = 64 * kMiB};

TEST(Stores, AgreeWithAMapUnderRandomCallsOfAnyBytes) {
  with_store(kSmall, [](const Store& store) {
    Random random{1};
    std::vector<std::string> keys{"", std::string(1, '\0'), std::string(2, '\0')};
    while (keys.size() < 500) keys.push_back(random_bytes(random, 1 + random.below(40)));
    keys.push_back(random_bytes(random, kMaxKeySize));
    test::expect_a_map(store, keys, 30'000);
  });
}

TEST(Stores, TakeTheLargestRecordAndNameTheLimitOneByteOver) {
  with_store({.memory = 256 * kMiB}, [](const Store& store) {
    const std::string key(kMaxKeySize, 'k');
    const std::string value(kMaxValueSize, 'v');
    store.put(key, value);
    EXPECT_THAT([&] { store.put(key + "k", "v"); }, FailsWith(Errc::kInvalidArgument, "of 1024"));
    EXPECT_THAT([&] { store.get(key + "k"); }, FailsWith(Errc::kInvalidArgument, "of 1024"));
    const auto too_large = FailsWith(Errc::kInvalidArgument, "limit of 67108864");
    EXPECT_THAT([&] { store.put(key, value + "v"); }, too_large);
    EXPECT_THAT([&] { store.modify(key, [&](Old) { return value + "v"; }); }, too_large);
    EXPECT_TRUE(store.get(key) == value);
  });
}

TEST(Stores, WithoutTheirCacheReadWithThreeVerbsAndOverwriteWithFive) {
  with_store({.memory = 64 * kMiB, .cache_bytes = 0}, [](const Store& store) {
    const auto verbs_of = [&](auto call) {
      const std::uint64_t before = store.statistics().verbs;
      call();
      return store.statistics().verbs - before;
    };
    store.put("key", "value");
    EXPECT_EQ(verbs_of([&] { store.get("key"); }), 3U);
    EXPECT_EQ(verbs_of([&] { store.put("key", "other"); }), 5U);
    EXPECT_EQ(verbs_of([&] { store.erase("key"); }), 5U);
    EXPECT_EQ(verbs_of([&] { store.get("key"); }), 2U);
  });
}

TEST(Stores, RefuseBadOptionsByName) {
  test::Stepper{1, 0}.run([] {
    const auto refuses = [](const Options& options, Errc code, const std::string& text) {
      EXPECT_THAT([&] { Store::open("shm://", options); }, FailsWith(code, text));
    };
    refuses({.index = "btree"}, Errc::kInvalidArgument, "choose from: hash");
    refuses({.sync = "cider+backoff"}, Errc::kInvalidArgument, "+backoff to optimistic");
    refuses({.sync = ""}, Errc::kInvalidArgument, "optimistic, spin, mcs, cider, auto");
    refuses({.queue_timeout = 0ms}, Errc::kInvalidArgument, "time-out");
    refuses({.memory = 1'000}, Errc::kInvalidArgument, "from 1 MiB");
    refuses({.memory = 15'000 * kGiB}, Errc::kInvalidArgument, "does not fit");
    refuses({.memory = kMiB, .index = "array", .keys = 1'000'000}, Errc::kFull, "raise --memory");
    refuses({.index = "array", .keys = UINT64_MAX}, Errc::kInvalidArgument, "limit");
    refuses({.cache_bytes = SIZE_MAX}, Errc::kInvalidArgument, "limit");
    EXPECT_EQ(Store::open("SHM://", {.sync = " Optimistic + BACKOFF+combine"}).description().sync,
              "optimistic+combine+backoff");
  });
}

TEST(Stores, MayOutliveTheirRuntimeButNotBeUsedThere) {
  std::optional<Store> kept;
  with_store(kSmall, [&](const Store& store) { kept = store; });
  const auto misuse = FailsWith(Errc::kMisuse, "runtime that opened it");
  EXPECT_THAT([&] { kept->get("key"); }, misuse);
  test::Stepper{1, 0}.run([&] { EXPECT_THAT([&] { kept->get("key"); }, misuse); });
}

TEST(Stores, LetTheRuntimeStopWhileFibersUseThem) {
  int unwound = 0;
  test::Stepper{2, 0}.run([&] {
    const Store store = Store::open("shm://", kSmall);
    on_each_core([&] {
      for (int i = 0; i < 50; ++i) {
        spawn([&unwound, store] {
          const std::shared_ptr<void> count{nullptr, [&](void*) { ++unwound; }};
          for (;;) store.modify("key", [](Old) { return "value"; });
        });
      }
    });
    sleep_for(2ms);
  });
  EXPECT_EQ(unwound, 100);
}

TEST(Modify, ThatThrowsOrParksFailsOnlyItsOwnCallerOfABatch) {
  with_store(kSmall, [](const Store& store) {
    const auto append = [](Old old) { return std::string{old.value_or("")} + "x"; };
    FiberGroup batch;
    for (int i = 0; i < 3; ++i) {
      batch.spawn([&] {
        const auto throws = [](Old) -> std::string { throw std::runtime_error{"mine"}; };
        EXPECT_THAT([&] { store.modify("key", throws); },
                    ThrowsMessage<std::runtime_error>(StrEq("mine")));
      });
      batch.spawn([&] {
        const auto parks = [&](Old) { return store.get("other").value_or(""); };
        EXPECT_THAT([&] { store.modify("key", parks); }, FailsWith(Errc::kMisuse, "tried to park"));
      });
      batch.spawn([&] { store.modify("key", append); });
    }
    batch.join();
    EXPECT_EQ(store.get("key"), "xxx");
    EXPECT_GT(store.statistics().combined_locally, 0U);
  });
}

TEST(Modify, MayLeaveTheKeyAsItIs) {
  with_store(kSmall, [](const Store& store) {
    EXPECT_FALSE(store.modify("key", [](Old, std::string&) { return false; }));
    EXPECT_EQ(store.get("key"), std::nullopt);
  });
}

TEST(Combining, MakesOneCommitOfAThousandWritesToAKey) {
  run({.simulation_seed = 1}, [] {
    const Store store = Store::open("sim://", kSmall);
    store.put("key", "");
    const std::uint64_t before = store.statistics().verbs;
    FiberGroup writers;
    for (int i = 0; i < 1'000; ++i) {
      writers.spawn([&] { store.modify("key", [](Old old) { return std::string{*old} + "x"; }); });
    }
    writers.join();
    EXPECT_LE(store.statistics().verbs - before, 15U);
    EXPECT_EQ(store.get("key"), std::string(1'000, 'x'));
  });
}

TEST(SizeClasses, HoldEverySizeWithLittleWaste) {
  for (std::size_t bytes = 1; bytes <= record_size(kMaxKeySize, kMaxValueSize);
       bytes += 1 + bytes / 5'000) {
    const SizeClass size_class = SizeClass::at_least(bytes);
    ASSERT_GE(size_class.bytes(), bytes);
    ASSERT_LT(size_class.bytes(),
              bytes + std::max<std::size_t>(16, bytes / (bytes > 512 * kKiB ? 8 : 16) + 1));
    ASSERT_EQ(SizeClass::within(size_class.bytes()), size_class);
  }
}

}  // namespace
}  // namespace pippin::kv
