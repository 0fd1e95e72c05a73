#include "kv/sync/key_queue.h"

#include <numeric>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "kv/store/open.h"
#include "kv/sync/credits.h"
#include "kv/sync/lock_table.h"
#include "rdma/open/fabrics.h"
#include "tests/support/stepper.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using Place = KeyQueues::Place;

/// A queue on each of two cores, where all keys share one lock.
class Queue : public testing::Test {
 protected:
  static constexpr Duration kTimeout = 10ms;

  struct Writer {
    std::string name;
    std::string key = "key";
    bool blind = true;
    Duration holds = 100us;
  };

  void run(FunctionRef<void()> scenario) {
    test::Stepper{2, 0}.run([&] {
      const std::shared_ptr fabric =
          rdma::open_fabric(rdma::parse_fabric_url("shm://"), {}, 4 * kMiB);
      on_each_core([&] {
        runtime::Core& core = runtime::Core::here();
        connections_[core.index()] = &core.start<rdma::Connection>(core, fabric, rdma::Options{});
        queues_[core.index()].emplace(*connections_[core.index()], counters_, kTimeout,
                                      /*store=*/1);
      });
      scenario();
      on_each_core([&] { queues_[this_core()].reset(); });
    });
  }

  /// Has the writers join in order, from alternate cores. Returns the names of those who wrote.
  std::vector<std::string> play(const std::vector<Writer>& writers) {
    std::vector<std::string> wrote;
    FiberGroup group;
    for (std::size_t i = 0; i < writers.size(); ++i, sleep_for(10us)) {
      group.spawn([&, i] { on_core(i % 2, [&] { write(writers[i], wrote); }); });
    }
    group.join();
    return wrote;
  }

  Statistics counters_;
  std::array<rdma::Connection*, 2> connections_{};

 private:
  void write(const Writer& writer, std::vector<std::string>& wrote) {
    Key key{writer.key, 0};
    key.hash = 0;
    Place place{*queues_[this_core()], key, writer.blind};
    if (place.wait() == Place::Turn::kOverwritten) return;
    sleep_for(writer.holds);
    wrote.push_back(writer.name);
    if (writer.blind) place.report_overwrite();
  }

  std::array<std::optional<KeyQueues>, 2> queues_;
};

TEST_F(Queue, DropsTheBlindWritersBehindTheCoordinator) {
  run([&] {
    EXPECT_THAT(play({{"holder"}, {"coordinator"}, {"a"}, {"b"}, {"tail"}}),
                ElementsAre("holder", "coordinator"));
    EXPECT_THAT(play({{"later"}}), ElementsAre("later"));
    EXPECT_EQ(counters_.queue_timeouts, 0U);
  });
}

TEST_F(Queue, DropsNobodyForAModify) {
  run([&] {
    EXPECT_THAT(play({{"holder"}, {.name = "modify", .blind = false}, {"put"}, {"tail"}}),
                ElementsAre("holder", "modify", "put"));
  });
}

TEST_F(Queue, NeverDropsAModifyOrAnotherKey) {
  run([&] {
    EXPECT_THAT(play({{"holder"},
                      {"coordinator"},
                      {"put"},
                      {.name = "other", .key = "kez"},
                      {.name = "modify", .blind = false},
                      {"tail"}}),
                ElementsAre("holder", "coordinator", "other", "modify", "tail"));
    EXPECT_EQ(counters_.queue_timeouts, 0U);
  });
}

TEST_F(Queue, NeighboursMeetAlthoughTheirEntriesInTheRingAreOverwritten) {
  run([&] {
    Fiber wiper = spawn([&] {
      const rdma::Extent area = open_lock_area(*connections_[0], "kv/queues");
      const std::array<std::byte, rdma::kSmallTransfer> zeros{};
      sleep_for(20us);
      rdma::Batch batch{*connections_[0]};
      for (std::uint64_t at = area.size / 2; at < area.size; at += zeros.size())
        batch.write(area.start + at, zeros);
      batch.wait_until_visible();
    });
    EXPECT_THAT(play({{.name = "holder", .holds = 1ms}, {"next"}}), ElementsAre("holder", "next"));
    wiper.join();
    EXPECT_EQ(counters_.queue_timeouts, 0U);
  });
}

TEST_F(Queue, LetsWritersOfAKeyTooLongToNameWriteInTurn) {
  const std::string key(KeyQueues::Message::kLongestKey + 1, 'k');
  run([&] { EXPECT_THAT(play({{"a", key}, {"b", key}, {"c", key}}), ElementsAre("a", "b", "c")); });
}

TEST_F(Queue, AWaiterThatTimesOutStillReleasesItsPlace) {
  run([&] {
    Fiber stuck = spawn([&] { play({{.name = "stuck", .holds = 10 * kTimeout}}); });
    sleep_for(100us);
    EXPECT_THAT(play({{"impatient"}}), ElementsAre("impatient"));
    EXPECT_EQ(counters_.queue_timeouts, 1U);
    EXPECT_THAT(play({{"later"}}), ElementsAre("later"));
    EXPECT_EQ(counters_.queue_timeouts, 1U);
    stuck.join();
  });
}

TEST_F(Queue, AMessageForAnEarlierVisitIsIgnored) {
  run([&] {
    const auto second_wrote_despite_result_for = [&](std::uint32_t visits_ago) {
      Key key{"key", 0};
      key.hash = 0;
      QueueTable table{*connections_[0]};
      const QueueTable::Position before = table.join(table.counter_of(key));
      EXPECT_TRUE(table.try_to_empty(before));
      Fiber forger = spawn([&] {
        sleep_for(50us);
        const KeyQueues::Message late{
            .kind = KeyQueues::Message::Kind::kOverwrittenAndGrant,
            .key_size = 3,
            .store = 1,
            .to = {connections_[1]->membership().client, before.ticket.number + 2 - visits_ago},
            .payload = {'k', 'e', 'y'}};
        connections_[0]->messenger().send(late.to.client, bytes_of(late).first(24 + 3));
      });
      const bool wrote = play({{"first"}, {"second"}}).size() == 2;
      forger.join();
      return wrote;
    };
    EXPECT_FALSE(second_wrote_despite_result_for(0));
    EXPECT_TRUE(second_wrote_despite_result_for(1));
    EXPECT_TRUE(second_wrote_despite_result_for(1024));
  });
}

/// Has each of `cores` simulated cores add to one key for 5 ms, and returns how
/// often each core has added.
std::vector<std::int64_t> add_from_cores(unsigned cores, Statistics& sum) {
  std::vector<std::int64_t> adds(cores);
  run({.cores = cores, .simulation_seed = 1}, [&] {
    const Store store = Store::open("sim://", {.memory = 64 * kMiB});
    const Time end = Clock::now() + 5ms;
    on_each_core([&] {
      for (; Clock::now() < end; ++adds[this_core()]) store.add("count", 1);
    });
    EXPECT_EQ(store.add("count", 0), std::accumulate(adds.begin(), adds.end(), std::int64_t{0}));
    sum = store.statistics();
  });
  return adds;
}

TEST(AHotCounter, StarvesNoCoreAndSendsFewVerbsToTheNode) {
  Statistics sum;
  const std::vector<std::int64_t> adds = add_from_cores(16, sum);
  const auto [least, most] = std::ranges::minmax(adds);
  EXPECT_GT(least, most / 4);
  // A fetch-and-add, the ring's WRITE and READ, the epoch's READ, and the commit's WRITE and CAS.
  EXPECT_LT(sum.verbs,
            8U * static_cast<std::uint64_t>(std::accumulate(adds.begin(), adds.end(), 0L)));
}

TEST(ACommitHint, IsUsedOnlyIfTheCoresEpochKeepsItsChunkFromReuse) {
  run({.cores = 1, .simulation_seed = 1}, [] {
    const Store store = Store::open("sim://", {.memory = 16 * kMiB});
    Context& context = backend_of(store).sole_client()->context();
    const auto append = [](std::optional<std::string_view> old, std::string& next) {
      next = std::string{old.value_or("")} + '+';
      return true;
    };
    const Store::Edit edit{append};
    std::string record;
    const auto append_from = [&](const std::optional<CommitHint>& hint) {
      Write write{context.key_of("key"), Operation::kModify, {}, &edit};
      WriteBatch batch{context, write, nullptr};
      Attempt attempt{context, batch};
      attempt.start_from(hint);
      attempt.finish();
      CommitHint own = attempt.own_commit().value();
      // The hint has another value under the same word, as it may once the chunk has been reused.
      record = as_text(own.record);
      record.back() = '?';
      own.record = std::as_bytes(std::span{record});
      return own;
    };
    store.put("key", "");
    store.put("key", "");
    sleep_for(10ms);  // The epoch has now left 0.

    CommitHint hint = append_from(append_from(std::nullopt));
    EXPECT_EQ(store.get("key"), "++");
    hint.location.epoch = UINT64_MAX;
    append_from(hint);
    EXPECT_EQ(store.get("key"), "+?+");
  });
}

TEST(Credit, IsEarnedByTwoTroubledWritesInARowAndDecaysWithoutCompany) {
  Credits credits;
  const Key key{"key", 0};
  for (const unsigned losses : {2, 1, 2}) credits.note_optimistic_write(key, losses);
  EXPECT_FALSE(credits.spend(key));

  credits.note_optimistic_write(key, 2);
  for (int i = 0; i < 1'000; ++i) {
    ASSERT_TRUE(credits.spend(key));
    credits.note_queued_write(key, true);
  }
  int lonely = 0;
  for (; credits.spend(key); ++lonely) credits.note_queued_write(key, false);
  EXPECT_EQ(lonely, 8);
}

}  // namespace
}  // namespace pippin::kv
