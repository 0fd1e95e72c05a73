#include "kv/sync/key_queue.h"

#include <gmock/gmock.h>

#include "kv/sync/credits.h"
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
    Place place{*queues_[this_core()], key};
    if (place.wait(writer.blind) == Place::Turn::kOverwritten) return;
    sleep_for(writer.holds);
    wrote.push_back(writer.name);
    if (writer.blind) place.report_overwrite();
  }

  std::array<std::optional<KeyQueues>, 2> queues_;
};

TEST_F(Queue, DropsTheBlindWritersBetweenTheHolderAndTheTail) {
  run([&] {
    EXPECT_THAT(play({{"holder"}, {"coordinator"}, {"a"}, {"b"}, {"tail"}}),
                ElementsAre("holder", "tail"));
    EXPECT_EQ(counters_.queue_timeouts, 0U);
  });
}

TEST_F(Queue, DropsNobodyIfTheTailIsAModify) {
  run([&] {
    EXPECT_THAT(play({{"holder"}, {"coordinator"}, {"put"}, {.name = "tail", .blind = false}}),
                ElementsAre("holder", "tail", "coordinator", "put"));
  });
}

TEST_F(Queue, NeverDropsAModifyOrAnotherKey) {
  run([&] {
    EXPECT_THAT(play({{"holder"},
                      {"coordinator"},
                      {.name = "modify", .blind = false},
                      {.name = "other", .key = "kez"},
                      {"put"},
                      {"tail"}}),
                ElementsAre("holder", "tail", "modify", "other"));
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
    const auto second_wrote_despite_result_for = [&](std::uint32_t number) {
      Fiber forger = spawn([&] {
        sleep_for(50us);
        const KeyQueues::Message late{.kind = KeyQueues::Message::Kind::kResult,
                                      .key_size = 3,
                                      .overwrote = 1,
                                      .to = {connections_[1]->membership().client, number},
                                      .key = {'k', 'e', 'y'}};
        connections_[0]->messenger().send(late.to.client, bytes_of(late).first(24 + 3));
      });
      const bool wrote = play({{"first"}, {"second"}}).size() == 2;
      forger.join();
      return wrote;
    };
    // This result is for the second writer's current visit to the queue.
    EXPECT_FALSE(second_wrote_despite_result_for(1));
    EXPECT_TRUE(second_wrote_despite_result_for(1));
    EXPECT_TRUE(second_wrote_despite_result_for(3 + 1024));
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
