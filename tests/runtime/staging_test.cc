#include <unistd.h>

#include <fstream>
#include <numeric>
#include <set>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "runtime/staging/search.h"
#include "runtime/staging/stages.h"
#include "tests/support/process.h"
#include "tests/support/temporary_folder.h"

namespace pippin::runtime {
namespace {

using namespace std::chrono_literals;

std::uint64_t hash_of_number(std::uint64_t number) { return hash_of(as_text(bytes_of(number))); }

TEST(HotKeys, TheMostPopularAreFoundAmongMillionsAndGiveWayToLaterOnes) {
  Popularity popularity;
  Random random{1};
  const auto stream = [&](std::uint64_t first_hot) {
    for (int i = 0; i < 400'000; ++i) {
      popularity.add(hash_of_number(i % 4 == 0   ? first_hot + random.below(1 + random.below(100))
                                    : i % 4 == 1 ? 1000 + random.below(30'000)
                                                 : random.next()));
      if (i % 40'000 == 0) popularity.fade();
    }
    return std::make_unique<HotSet>(popularity.ranked());
  };
  for (const std::uint64_t first_hot : {0U, 500U}) {
    const auto hot = stream(first_hot);
    EXPECT_LT(hot->rank_of(hash_of_number(first_hot)), 3U);
    for (std::uint64_t key = 0; key < 50; ++key)
      EXPECT_LT(hot->rank_of(hash_of_number(first_hot + key)), 100U);
    EXPECT_EQ(hot->rank_of(hash_of_number(999)), HotSet::kMostKeys);
  }
  EXPECT_EQ(popularity.ranked().size(), HotSet::kMostKeys);
}

TEST(StagingSearch, FindsThePeakInFewTrials) {
  for (unsigned peak = 1; peak < 28; ++peak) {
    unsigned trials = 0;
    const SearchResult result = search_staging({28, 11}, [&](Staging staging) {
      ++trials;
      const auto off = [](unsigned one, unsigned other) { return std::abs(1.0 * one - other); };
      if (staging.back_cores == 0) return 800.0;
      return 1000 - 20 * off(staging.back_cores, peak) - off(staging.hot_keys, 4000) / 100 +
             (staging.back_ways == 4 ? 5 : 0);
    });
    EXPECT_EQ(result.best, (Staging{peak, 4000, 4}));
    EXPECT_LE(trials, 55U);
  }
}

TEST(StagingSearch, RunsToCompletionUnlessStagesWinTwice) {
  EXPECT_EQ(search_staging({8}, [](Staging) { return 1.0; }).best, Staging{});
  bool is_lucky = true;
  const SearchResult result = search_staging({2}, [&](Staging staging) {
    return staging.back_cores == 0 ? 1.0 : std::exchange(is_lucky, false) ? 2.0 : 0.9;
  });
  EXPECT_EQ(result.best, Staging{});
  EXPECT_FALSE(result.is_steady);
}

/// What a numbering tenant has seen.
struct NodeState {
  std::vector<unsigned> served;
  std::set<unsigned> homes;
  unsigned handed_over = 0;
  bool said_goodbye = false;
};

/// Asks for the numbers in order, half of them with one hot key.
class Numberer final : public Tenant {
 public:
  Numberer(Stages& stages, NodeState& node_state, unsigned count)
      : stages_{stages}, node_state_{node_state}, count_{count} {}

  void serve() override {
    node_state_.homes.insert(this_core());
    for (; next_ != count_; sleep_for(Duration{random_word() % 200'000})) {
      const Shield shield;
      const unsigned home = this_core();
      const auto work = [&, number = next_++] {
        yield();
        node_state_.served.push_back(number);
        node_state_.handed_over += this_core() != home ? 1 : 0;
      };
      const std::uint64_t key = next_ % 2 == 0 ? 0 : random_word();
      stages_.here().keeps(as_text(bytes_of(key))) ? work() : stages_.here().hand_over(work);
    }
  }

  void say_goodbye() override { node_state_.said_goodbye = true; }

 private:
  Stages& stages_;
  NodeState& node_state_;
  unsigned count_;
  unsigned next_ = 0;
};

void change_roles_while_serving(unsigned tenants, unsigned changes) {
  std::vector<NodeState> ledgers(tenants);
  {
    Stages stages{{.fixed = Staging{1}}};
    for (NodeState& node_state : ledgers)
      stages.admit(std::make_unique<Numberer>(stages, node_state, UINT_MAX));
    for (unsigned change = 0; change < changes; ++change) {
      sleep_for(Duration{random_word() % 1'000'000});
      stages.arrange(
          {static_cast<unsigned>(change % 4 == 0 ? 0 : random_word() % core_count()), 100});
    }
  }
  unsigned handed_over = 0;
  std::size_t moved = 0;
  for (const NodeState& node_state : ledgers) {
    std::vector<unsigned> in_order(node_state.served.size());
    std::iota(in_order.begin(), in_order.end(), 0);
    EXPECT_EQ(node_state.served, in_order);
    EXPECT_TRUE(node_state.said_goodbye);
    handed_over += node_state.handed_over;
    moved += node_state.homes.size() > 1 ? 1 : 0;
  }
  EXPECT_GT(handed_over, tenants);
  EXPECT_GT(moved, tenants / 4);
}

TEST(Stages, TwentyEightSimulatedCoresChangeRolesAndLoseNothing) {
  simulate({.cores = 28, .seeds = 4, .has_failed = testing::Test::HasFailure},
           [] { change_roles_while_serving(60, 20); });
}

TEST(Stages, ThreadsChangeRolesAndLoseNothing) {
  run({.cores = 3}, [] { change_roles_while_serving(12, 100); });
}

TEST(Stages, FrontCoresLearnTheHotKeyAndKeepIt) {
  run({.cores = 4, .simulation_seed = 1}, [] {
    NodeState node_state;
    Stages stages{{.fixed = Staging{2, 10}}};
    stages.admit(std::make_unique<Numberer>(stages, node_state, UINT_MAX));
    sleep_for(200ms);
    EXPECT_EQ(node_state.handed_over, node_state.served.size());
    sleep_for(200ms);
    node_state = {};
    sleep_for(200ms);
    EXPECT_NEAR(node_state.handed_over, node_state.served.size() / 2.0, 2);
  });
}

// A folder stands in for resctrl, which few machines have, in the form of the kernel's manual.
TEST(Stages, BackCoresAreConfinedToTheirCacheWays) {
  const test::TemporaryFolder root;
  const std::filesystem::path& path = root.path();
  const auto open = [&](Staging staging) { return Stages{{staging, path}}; };
  run({.cores = 2}, [&] {
    EXPECT_THROW(open({1, 0, 3}), Error);
    std::filesystem::create_directories(path / "info/L3");
    std::ofstream{path / "info/L3/cbm_mask"} << "7ff\n";
    std::ofstream{path / "info/L3/min_cbm_bits"} << "2\n";
    std::ofstream{path / "schemata"} << "    MB:0=100;1=100\n    L3:0=7ff;1=7ff\n";
    Stages stages = open({1, 0, 3});
    const std::filesystem::path group = path / ("pippin-" + std::to_string(::getpid()));
    const std::string back = std::to_string(on_core(1, ::gettid)) + '\n';
    EXPECT_EQ(stages.cache_ways(), 11U);
    EXPECT_EQ(test::contents_of(group / "schemata"), "L3:0=7;1=7\n");
    EXPECT_EQ(test::contents_of(group / "tasks"), back);
    stages.arrange({0, 0, 1});
    EXPECT_EQ(test::contents_of(group / "schemata"), "L3:0=3;1=3\n");
    EXPECT_EQ(test::contents_of(path / "tasks"), back);
  });
}

}  // namespace
}  // namespace pippin::runtime
