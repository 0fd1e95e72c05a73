#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "testing/sim/serial.h"
#include "tests/kv/inspect.h"
#include "tests/kv/on_cluster.h"
#include "tests/kv/policies.h"
#include "tests/support/expect_error.h"
#include "tests/support/stepper.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

int number_in(Transaction& transaction, const std::string& key) {
  return std::stoi(transaction.get(key).value_or("0"));
}

void add_to(Transaction& transaction, const std::string& key, int amount) {
  transaction.put(key, std::to_string(number_in(transaction, key) + amount));
}

void with_simulated_store(FunctionRef<void(const Store&)> body) {
  run({.simulation_seed = 1}, [&] { body(Store::open("sim://node", {.memory = 64 * kMiB})); });
}

class Transfers : public testing::TestWithParam<std::string> {};

TEST_P(Transfers, KeepTheSumForAnAuditorWhoIsNeverStarved) {
  constexpr int kAccounts = 12;
  for (const char* const index : {"hash", "tree"}) {
    run({.cores = 4, .simulation_seed = 1}, [&] {
      const Store store =
          Store::open("sim://node", {.memory = 8 * kMiB, .index = index, .sync = GetParam()});
      int audits = 0;
      const auto transfer = [&] {
        const std::array keys{std::to_string(random_word() % kAccounts),
                              std::to_string(random_word() % kAccounts)};
        store.transact(random_word() % 2 == 0 ? Keys{keys} : Keys{}, [&](Transaction& transaction) {
          add_to(transaction, keys[0], -5);
          add_to(transaction, keys[1], 5);
          if (number_in(transaction, keys[1]) == 0) transaction.erase(keys[1]);
        });
      };
      const auto audit = [&](Transaction& transaction) {
        int sum = 0;
        for (int key = 0; key < kAccounts; ++key)
          sum += number_in(transaction, std::to_string(key));
        return sum;
      };
      on_each_core([&] {
        FiberGroup tellers;
        for (int i = 0; i < 3; ++i) {
          tellers.spawn([&] {
            while (audits < 10) transfer();
          });
        }
        for (; this_core() == 0 && audits < 10; ++audits) EXPECT_EQ(store.transact(audit), 0);
        tellers.join();
      });
      EXPECT_EQ(store.statistics().queue_timeouts, 0U);
      EXPECT_EQ(test::inspect("sim://node").stores.at(0).intents, 0U);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Policies, Transfers, test::every_policy(false), test::name_of_policy);

TEST(Transactions, ThatDeclareAContendedKeyQueueForItAndSeldomRunTwice) {
  for (const char* const sync : {"spin", "mcs", "cider", "auto"}) {
    run({.cores = 8, .simulation_seed = 1}, [&] {
      const Store store = Store::open("sim://", {.memory = 8 * kMiB, .sync = sync});
      on_each_core([&] {
        for (int i = 0; i < 100; ++i)
          store.transact({"hot"}, [](Transaction& own) { add_to(own, "hot", 1); });
      });
      EXPECT_EQ(store.get("hot"), "800");
      EXPECT_LT(store.statistics().transaction_retries, 80U) << sync;
    });
  }
}

/// Transfers between 30 accounts on every core, until `audit` has returned on the first.
void audit_among_transfers(const Store& store, int fibers,
                           FunctionRef<void(const std::vector<std::string>&)> audit) {
  std::vector<std::string> accounts;
  while (accounts.size() < 30)
    store.put(accounts.emplace_back(std::to_string(accounts.size())), "0");
  bool is_over = false;
  const auto transfer = [&] {
    const std::array keys{accounts[random_word() % 30], accounts[random_word() % 30]};
    store.transact(keys, [&](Transaction& transaction) {
      add_to(transaction, keys[0], -5);
      add_to(transaction, keys[1], 5);
    });
  };
  on_each_core([&] {
    FiberGroup tellers;
    for (int i = 0; i < fibers; ++i) {
      tellers.spawn([&] {
        while (!is_over) transfer();
      });
    }
    if (this_core() == 0) {
      audit(accounts);
      is_over = true;
    }
    tellers.join();
  });
}

/// Checks the sum 50 times, and returns the most runs of its function that one audit has needed.
int most_runs_of_an_audit(const Store& store, const std::vector<std::string>& accounts) {
  int most_runs = 0;
  for (int audits = -3; audits < 50; ++audits) {
    int runs = 0;
    const auto add_up = [&](Transaction& transaction) {
      ++runs;
      transaction.fetch(accounts);
      int sum = 0;
      for (const std::string& account : accounts) sum += number_in(transaction, account);
      return sum;
    };
    EXPECT_EQ(store.transact(add_up), 0);
    if (audits >= 0) most_runs = std::max(most_runs, runs);
  }
  return most_runs;
}

// An attempt holds its keys from its ninth run on.
TEST(Transactions, ThatOnlyReadHoldNoKeyAmongBusyWriters) {
  const auto check = [](const Store& store) {
    audit_among_transfers(store, 4, [&](const auto& accounts) {
      EXPECT_LE(most_runs_of_an_audit(store, accounts), 5);
    });
  };
  run({.cores = 4, .simulation_seed = 1},
      [&] { check(Store::open("sim://", {.memory = 64 * kMiB})); });
  cluster::on_cluster(3, 2, [&](sim::Cluster&) { check(Store::open(sim::Cluster::kUrl)); });
}

TEST(Transactions, OfManyFibersSeldomRunTwiceAndNeverTimeOut) {
  const auto check = [](const Store& store) {
    audit_among_transfers(store, 128, [&](const auto&) {
      sleep_for(10ms);
      const Statistics before = store.statistics();
      sleep_for(10ms);
      const Statistics after = store.statistics();
      EXPECT_GT(after.transactions - before.transactions,
                5 * (after.transaction_retries - before.transaction_retries) + 500);
      EXPECT_EQ(after.queue_timeouts, 0U);
    });
  };
  run({.cores = 2, .simulation_seed = 1},
      [&] { check(Store::open("sim://", {.memory = 64 * kMiB})); });
  cluster::on_cluster(3, 2, [&](sim::Cluster&) { check(Store::open(sim::Cluster::kUrl)); });
}

TEST(Transactions, DoNotWaitForEverBehindOneOfTheirCoreThatKeepsItsTurn) {
  run({.simulation_seed = 1}, [] {
    const Store store = Store::open("sim://", {.memory = 8 * kMiB, .sync = "mcs"});
    store.transact({"a"}, [&](Transaction& outer) {
      store.transact({"a"}, [](Transaction& inner) { inner.put("b", "inner"); });
      outer.put("a", "outer");
    });
    EXPECT_EQ(store.get("b"), "inner");
  });
}

TEST(Transactions, SeeTheirOwnWritesAndWriteNothingIfTheyThrow) {
  with_simulated_store([](const Store& store) {
    store.put("old", "v");
    const auto doomed = [&](Transaction& transaction) {
      transaction.put("new", "v");
      transaction.erase("old");
      EXPECT_EQ(transaction.get("new"), "v");
      EXPECT_EQ(transaction.get("old"), std::nullopt);
      EXPECT_EQ(store.get("new"), std::nullopt);
      throw std::runtime_error{"mine"};
    };
    EXPECT_THROW(store.transact(doomed), std::runtime_error);
    EXPECT_EQ(store.get("old"), "v");
    EXPECT_EQ(store.get("new"), std::nullopt);
  });
}

TEST(Transactions, RunAgainIfTheyThrowOverValuesThatDoNotBelongTogether) {
  with_simulated_store([](const Store& store) {
    store.multi_put({{"a", "1"}, {"b", "1"}});
    int runs = 0;
    store.transact([&](Transaction& transaction) {
      const int a = number_in(transaction, "a");
      if (++runs == 1) store.multi_put({{"a", "2"}, {"b", "2"}});
      if (number_in(transaction, "b") != a) throw std::logic_error{"torn"};
    });
    EXPECT_EQ(runs, 2);
  });
}

TEST(Transactions, TakeTheirLimitOfNewKeysAndNameItOneOver) {
  for (const char* const index : {"hash", "tree"}) {
    run({.simulation_seed = 1}, [&] {
      const Store store = Store::open("sim://", {.memory = 64 * kMiB, .index = index});
      const auto put = [&](std::size_t count) {
        store.transact([&](Transaction& transaction) {
          for (std::size_t key = 0; key < count; ++key)
            transaction.put(std::to_string(key), "v", 1h);
        });
      };
      EXPECT_THAT([&] { put(kMaxTransactionKeys + 1); },
                  FailsWith(Errc::kInvalidArgument, "10000 keys"));
      EXPECT_EQ(store.size(), 0U);
      put(kMaxTransactionKeys);
      EXPECT_EQ(store.size(), kMaxTransactionKeys);
      EXPECT_TRUE(store.get_item("0").value().ttl);
    });
  }
}

TEST(Transactions, CountOnlyTheKeysOfOneRunTowardsTheLimit) {
  with_simulated_store([](const Store& store) {
    store.transact([&](Transaction& transaction) {
      const int first = number_in(transaction, "first");
      if (first == 0) store.put("first", "6000");
      for (int key = first; key < first + 6'000; ++key) transaction.put(std::to_string(key), "");
    });
    EXPECT_EQ(store.size(), 6'001U);
  });
}

TEST(Transactions, ThatDefeatThemselvesFailInTheEndAndSayWhy) {
  with_simulated_store([](const Store& store) {
    const auto meddles = [&](Transaction& transaction) {
      add_to(transaction, "key", 1);
      store.put("key", "0");
    };
    EXPECT_THAT([&] { store.transact(meddles); },
                FailsWith(Errc::kTimedOut, "only through the Transaction"));
  });
}

TEST(Transactions, AreWholeOrNothingWhereverTheirClientStalls) {
  test::Stepper stepper{2, 0};
  stepper.run([&] {
    const Store store = Store::open("shm://", {.memory = 8 * kMiB, .queue_timeout = 1ms});
    std::set<int> outcomes;
    for (int steps = 1; steps < 30; ++steps) {
      on_core(1, [&] { store.multi_put({{"from", "1"}, {"also", "1"}}); });
      store.erase("to");
      stepper.pause(1, steps);
      Fiber slow = spawn([&] {
        on_core(1, [&] {
          store.transact([](Transaction& transaction) {
            transaction.erase("from");
            add_to(transaction, "to", 1);
            add_to(transaction, "also", -1);
          });
        });
      });
      sleep_for(500us);
      const bool is_done = store.get("to").has_value();
      EXPECT_EQ(store.get("from").has_value(), !is_done) << steps;
      EXPECT_EQ(store.get("also"), is_done ? "0" : "1") << steps;
      outcomes.insert(is_done ? 1 : 0);
      stepper.resume(1);
      slow.join();
      EXPECT_EQ(store.get("to"), "1") << steps;
    }
    EXPECT_EQ(outcomes.size(), 2U);
    EXPECT_GT(store.statistics().intents_resolved, 0U);
  });
}

TEST(SerialOrder, IsFoundForASoundHistoryAndRefutedForEachAnomaly) {
  using sim::Access;
  const auto read = [](const char* key, check::Value seen) {
    return Access{key, Access::Test::kEquals, std::move(seen)};
  };
  const auto write = [](const char* key, const char* value, std::uint64_t expiry = 0) {
    return Access{key, Access::Test::kNone, {}, Access::Effect::kSet, value, expiry};
  };
  const auto holds = [](const std::vector<sim::AtomicCall>& deeds) {
    return sim::refute_serial_order(deeds, false).empty();
  };
  const sim::AtomicCall both{{write("a", "1"), write("b", "1")}, 1, 10};
  EXPECT_TRUE(holds({both, {{read("a", {})}, 2, 3}, {{read("b", "1")}, 4, 5}}));
  EXPECT_FALSE(holds({both, {{read("a", "1")}, 2, 3}, {{read("b", {})}, 4, 5}}));
  EXPECT_FALSE(holds({both, {{read("a", {})}, 11, 12}}));
  EXPECT_FALSE(
      holds({{{read("a", {}), write("b", "1")}, 1, 3}, {{read("b", {}), write("a", "2")}, 2, 4}}));
  EXPECT_TRUE(holds({{both.accesses, 1, check::kUnanswered}, {{read("a", {})}, 11, 12}}));

  const sim::AtomicCall brief{{write("a", "1", 5)}, 1, 2, 0, 0};
  EXPECT_TRUE(holds({brief, {{read("a", {})}, 3, 4, 4, 5}}));
  EXPECT_FALSE(holds({brief, {{read("a", {})}, 3, 4, 4, 4}}));
  EXPECT_FALSE(holds({brief, {{read("a", "1")}, 3, 4, 5, 6}}));
}

}  // namespace
}  // namespace pippin::kv
