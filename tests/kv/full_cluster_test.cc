// Simulated clusters whose nodes are full.

#include <gmock/gmock.h>

#include "kv/cluster/client/router.h"
#include "kv/format/lock_record.h"
#include "kv/node/backend.h"
#include "kv/node/client.h"
#include "kv/store/dump.h"
#include "kv/store/open.h"
#include "kv/txn/locker.h"
#include "tests/kv/on_cluster.h"
#include "tests/support/expect_error.h"

namespace pippin::kv::cluster {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

TEST(SimulatedCluster, RefusesAWriteWhenFullAndThenErases) {
  on_cluster(2, 2, [](sim::Cluster&) {
    const Store store = Store::open(sim::Cluster::kUrl);
    const std::string value(100'000, 'v');
    int key = 0;
    EXPECT_THAT(
        [&] {
          while (key < 100) store.put(std::to_string(++key), value);
        },
        FailsWith(Errc::kFull, "no room"));
    EXPECT_EQ(store.get(std::to_string(key)), std::nullopt);
    while (--key != 0) EXPECT_TRUE(store.erase(std::to_string(key)));
    store.put("again", value);
  });
}

/// Fills the store until there is no space for another value of `size` bytes.
int fill(const Store& store, std::size_t size, const std::string& prefix = "") {
  int count = 0;
  const auto put_all = [&] {
    for (; count < 100'000; ++count)
      store.put(prefix + std::to_string(count), std::string(size, 'v'));
  };
  EXPECT_THAT(put_all, FailsWith(Errc::kFull, "no room"));
  return count;
}

/// Takes all the memory of a node that is left, and its reserve too.
void exhaust_node(const sim::Cluster::Node& node) {
  const Store own = Store::open(node.url);
  const Heap::ReserveWaiver waiver{backend_of(own).sole_client()->heap(), /*packs_tightly=*/false};
  fill(own, 50'000, "large");
  fill(own, 5'000, "small");
}

/// Fills one node with a store of its own, so that only the followers of some keys are full.
void fill_node(const sim::Cluster::Node& node) {
  const Store own = Store::open(node.url);
  fill(own, 50'000, "large");
  fill(own, 500, "small");
}

TEST(SimulatedCluster, CommitsNoValueThatAFullFollowerCannotTake) {
  on_cluster(2, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    const std::string large(200'000, 'v');
    for (int key = 0; key < 8; ++key) store.put(std::to_string(key), key < 4 ? "small" : large);
    fill_node(cluster.nodes()[1]);
    for (int number = 0; number < 8; ++number) {
      const std::string key = std::to_string(number);
      const auto before = store.get(key);
      EXPECT_THAT([&] { store.modify(key, [&](auto) { return large + large; }); },
                  FailsWith(Errc::kFull, "no room"));
      EXPECT_TRUE(store.expire(key, 1h));
      EXPECT_EQ(store.get(key), before);
    }
  });
}

TEST(SimulatedCluster, ReadsAndErasesKeysThatATransactionHoldsWhenThereIsNoRoomToReleaseThem) {
  on_cluster(2, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    const std::string large(200'000, 'v');
    store.multi_put({{"a", large}, {"b", large}});
    std::unique_ptr<Locker> run = backend_of(store).open_locker(1ms);
    for (const char* const key : {"a", "b"})
      ASSERT_TRUE(run->hold(key, OnConflict::kWait, {}, nullptr));
    exhaust_node(cluster.nodes()[1]);
    EXPECT_EQ(store.get("b"), large);
    EXPECT_EQ(store.get("a"), large);
    EXPECT_THAT([&] { store.put("b", "new"); }, FailsWith(Errc::kFull, "no room"));
    cluster.crash(cluster.nodes()[0]);
    EXPECT_TRUE(store.erase("b"));
    const std::array changes{Change{"a", "late"}};
    run->propose(changes);
    EXPECT_FALSE(run->commit({}));
    run.reset();
    EXPECT_EQ(store.get("a"), large);
  });
}

TEST(SimulatedCluster, GoesOnWritingWhenTheSurvivorsHaveNoRoomForAllCopies) {
  on_cluster(3, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    const std::string value(10'000, 'v');
    for (int key = 0; key < 850; ++key) store.put(std::to_string(key), value);
    cluster.crash(cluster.nodes()[2]);
    for (int i = 0; i < 1'700; ++i, sleep_for(1ms)) store.put(std::to_string(i % 850), value);
    cluster.await_calm(10s);
    EXPECT_EQ(Health::of(cluster.map()).state(), "degraded");
    cluster.add_node(32 * kMiB);
    cluster.await_calm(10s);
    EXPECT_EQ(Health::of(cluster.map()).state(), "healthy");
    EXPECT_EQ(store.size(), 850U);
  });
}

TEST(SimulatedCluster, ErasesTheKeyThatHasACommittedTransactionsChangesWhenThereIsNoRoom) {
  on_cluster(2, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    const std::string large(200'000, 'v');
    std::unique_ptr<Locker> run = backend_of(store).open_locker(1h);
    for (const char* const key : {"a", "b"})
      ASSERT_TRUE(run->hold(key, OnConflict::kWait, {}, nullptr));
    const std::array changes{Change{"a", large}, Change{"b", large}};
    run->propose(changes);
    ASSERT_TRUE(run->commit({}));
    exhaust_node(cluster.nodes()[1]);
    EXPECT_TRUE(store.erase("a"));
    EXPECT_FALSE(store.erase("a"));
    EXPECT_EQ(store.get("a"), std::nullopt);
    EXPECT_EQ(store.get("b"), large);

    sim::Disk disk{1};
    const auto folder = disk.open();
    EXPECT_EQ(dump_store(sim::Cluster::kUrl, {}, *folder, "dump", [](const auto&) {}).keys, 1U);

    cluster.crash(cluster.nodes()[1]);
    EXPECT_EQ(store.get("b"), large);
    run.reset();
    EXPECT_EQ(store.get("a"), std::nullopt);
  });
}

/// A client that writes a large value to the keys "a" and "b" in a transaction, and dies after a
/// step that has reached only the primary of "a". The follower then fills up, reserve and all.
class DeadClient {
 public:
  enum class LastStep { kPrepare, kCommit, kRelease };

  DeadClient(sim::Cluster& cluster, const Store& store, LastStep last_step)
      : router_{dynamic_cast<Router&>(backend_of(store))}, attempt_{router_.open_locker(1ms)} {
    const Map map = cluster.map();
    const std::size_t partition = map.partition_of(key_);
    const sim::Cluster::Node& follower =
        *std::ranges::find(cluster.nodes(), map.member(map.partitions[partition].copies[1])->url,
                           &sim::Cluster::Node::url);
    // With this, the follower is full before the next scrub.
    for (int number = 0; number < 80; ++number)
      Store::open(follower.url).put("ballast" + std::to_string(number), std::string(50'000, 'v'));

    if (last_step == LastStep::kCommit) attempt_->propose(changes_);
    for (const char* const text : {"a", "b"})
      EXPECT_TRUE(attempt_->hold(text, OnConflict::kWait, {}, nullptr));
    step_on_primary(partition, last_step);
    exhaust_node(follower);
  }

  const std::string value = std::string(300'000, 'v');

 private:
  void step_on_primary(std::size_t partition, LastStep step) {
    const Router::Stored pending = router_.peek(key_);
    const auto guard = router_.routes().to_partition_without_waiting(partition);
    Replication replication{key_, guard.clients()};
    if (step == LastStep::kCommit) {
      EXPECT_TRUE(replication.mark_lock(pending.as_expected(), LockState::kCommitted));
      return;
    }
    LockRecord lock = LockRecord::in(pending.value);
    const RecordContents old{.key = key_, .value = lock.old_value, .version = lock.old_version};
    lock.changes = changes_;
    const std::string bytes = lock.to_bytes();
    const RecordContents prepared{
        .key = key_, .value = bytes, .kind = SlotWord::marks_of(LockState::kPending), .version = 1};
    FollowerReservations rooms{guard.clients()};
    EXPECT_TRUE(replication.swap(pending.as_expected(),
                                 {step == LastStep::kPrepare ? &prepared : &old}, rooms));
  }

  Router& router_;
  Key key_ = router_.key_of("a");
  std::vector<Change> changes_{{"a", value}, {"b", value}};
  std::unique_ptr<Locker> attempt_;
};

TEST(SimulatedCluster, ReadsAndErasesPastACommitThatHasNotReachedAFullFollower) {
  on_cluster(2, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    store.multi_put({{"a", "old"}, {"b", "old"}});
    const DeadClient client{cluster, store, DeadClient::LastStep::kCommit};
    EXPECT_EQ(store.get("b"), client.value);
    EXPECT_TRUE(store.erase("a"));
    EXPECT_EQ(store.get("a"), std::nullopt);
    EXPECT_EQ(store.get("b"), client.value);
    EXPECT_TRUE(store.erase("b"));
    EXPECT_EQ(store.get("b"), std::nullopt);
  });
}

TEST(SimulatedCluster, ReadsAndErasesPastALockOrReleaseThatAFullFollowerCannotTake) {
  const auto check = [](DeadClient::LastStep last_step, const char* first, const char* second) {
    on_cluster(2, 2, [&](sim::Cluster& cluster) {
      const Store store = Store::open(sim::Cluster::kUrl);
      const std::string old(200'000, 'o');
      store.multi_put({{"a", old}, {"b", old}});
      const DeadClient client{cluster, store, last_step};
      EXPECT_EQ(store.get(first), old);
      EXPECT_TRUE(store.erase(first));
      EXPECT_EQ(store.get(first), std::nullopt);
      EXPECT_EQ(store.get(second), old);
      EXPECT_TRUE(store.erase(second));
      EXPECT_EQ(store.get(second), std::nullopt);
    });
  };
  for (const auto last_step : {DeadClient::LastStep::kPrepare, DeadClient::LastStep::kRelease}) {
    check(last_step, "a", "b");
    check(last_step, "b", "a");
  }
}

TEST(SimulatedCluster, ChangesAKeysErasureStampBeforeItShowsATransactionsErasure) {
  on_cluster(2, 2, [](sim::Cluster&) {
    const Store store = Store::open(sim::Cluster::kUrl);
    Backend& backend = backend_of(store);
    store.multi_put({{"a", "old"}, {"b", "old"}});
    const std::array stamps{backend.erasure_stamp("a"), backend.erasure_stamp("b")};
    const std::array changes{Change{"a", std::nullopt}, Change{"b", std::nullopt}};
    const std::unique_ptr<Locker> attempt = backend.open_locker(1h);
    attempt->propose(changes);
    for (const char* const key : {"a", "b"})
      ASSERT_TRUE(attempt->hold(key, OnConflict::kWait, {}, nullptr));
    ASSERT_TRUE(attempt->commit({}));
    EXPECT_NE(backend.erasure_stamp("a"), stamps[0]);
    EXPECT_EQ(store.get("b"), std::nullopt);
    EXPECT_NE(backend.erasure_stamp("b"), stamps[1]);
  });
}

TEST(SimulatedCluster, ThatIsNearlyFullHasAllCopiesAgainAfterAPowerLoss) {
  const auto crash_all = [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    int count = fill(store, 2'000);
    for (const int kept = count / 100 * 96; count > kept;) store.erase(std::to_string(--count));
    sleep_for(5s);
    for (const std::size_t node : {0U, 1U, 2U}) cluster.crash(cluster.nodes()[node]);
    for (const std::size_t node : {0U, 1U, 2U}) cluster.restart(cluster.nodes()[node]);
    sleep_for(5s);
    EXPECT_EQ(Health::of(cluster.map()).state(), "healthy");
    EXPECT_EQ(store.size(), static_cast<std::uint64_t>(count));
  };
  on_cluster(3, 2, crash_all, 1, 2s);
}

}  // namespace
}  // namespace pippin::kv::cluster
