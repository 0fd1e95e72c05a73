#include "runtime/staging/pipeline.h"

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "base/fail.h"
#include "tests/support/expect_error.h"

namespace pippin::runtime {
namespace {

using namespace std::chrono_literals;

TEST(Pipeline, GivesASlowStageWorkersAndEndsInOrder) {
  run({.simulation_seed = 1}, [] {
    StageFigures figures;
    std::int64_t most_workers = 0;
    std::vector<int> ended;
    const auto slow = [&](int& item) {
      most_workers = std::max(most_workers, figures.of("slow").workers);
      sleep_for(item % 2 == 0 ? 8ms : 1ms);
    };
    Pipeline<int> pipeline{figures,
                           {{"first", [](int&) { sleep_for(1ms); }},
                            {"slow", slow, 3},
                            {"last", [&](int& item) { ended.push_back(item); }}}};
    const Time start = Clock::now();
    for (int item = 0; item < 30; ++item) pipeline.push(item);
    pipeline.await(pipeline.last());
    EXPECT_EQ(most_workers, 3);
    EXPECT_EQ(ended.size(), 30U);
    EXPECT_TRUE(std::ranges::is_sorted(ended));
    EXPECT_LT(Clock::now() - start, 55ms);  // In virtual time. One at a time would take 165.
  });
}

TEST(Pipeline, FinishesTheItemsBeforeOneThatFailsAndNoOthers) {
  run({.simulation_seed = 1}, [] {
    StageFigures figures;
    std::vector<int> ended;
    const auto risky = [](int& item) {
      item == 3 ? fail(Errc::kCorrupt, "the third") : sleep_for(10ms / item);
    };
    {
      Pipeline<int> pipeline{
          figures, {{"risky", risky, 4}, {"last", [&](int& item) { ended.push_back(item); }}}};
      for (int item = 1; item <= 6; ++item) pipeline.push(item);
      EXPECT_THAT([&] { pipeline.await(5); }, test::FailsWith(Errc::kCorrupt, "the third"));
      pipeline.await(2);
    }
    EXPECT_THAT(ended, testing::ElementsAre(1, 2));
    EXPECT_EQ(
        figures.of("risky").workers + figures.of("risky").waiting + figures.of("last").waiting, 0);
  });
}

}  // namespace
}  // namespace pippin::runtime
