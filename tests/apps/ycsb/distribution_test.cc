#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include <gmock/gmock.h>

#include "apps/ycsb/driver/hot_records.h"
#include "apps/ycsb/workload/key_names.h"
#include "apps/ycsb/workload/record_chooser.h"
#include "apps/ycsb/workload/zipf.h"
#include "tests/apps/ycsb/helpers.h"

namespace pippin::ycsb {
namespace {

using Numbers = std::vector<std::uint64_t>;

constexpr std::size_t kDraws = 200'000;

Numbers draw_ranks(const Zipf& zipf, std::size_t count = kDraws) {
  Random random{1};
  Numbers ranks(count);
  for (std::uint64_t& rank : ranks) rank = zipf.draw(random);
  return ranks;
}

Numbers draw_records(std::initializer_list<std::string_view> assignments, std::uint64_t added = 0) {
  const Workload workload = workload_with(assignments);
  std::atomic<std::uint64_t> sequence = 0;
  Numbers records(kDraws);
  RecordChooser{workload, sequence, 1}.draw(records, workload.record_count + added);
  return records;
}

double share_below(const Numbers& numbers, std::uint64_t limit) {
  const auto below = std::ranges::count_if(numbers, [=](std::uint64_t n) { return n < limit; });
  return static_cast<double>(below) / static_cast<double>(numbers.size());
}

double share_of(const Numbers& numbers, std::uint64_t number) {
  return share_below(numbers, number + 1) - share_below(numbers, number);
}

TEST(Zeta, AgreesWithTheSumAndWithYcsbsConstant) {
  for (const double skew : {0.0, 0.5, 0.99, 1.0, 1.2, 10.0}) {
    double sum = 0;
    for (int k = 50'000; k > 0; --k) sum += std::pow(k, -skew);
    EXPECT_NEAR(zeta(50'000, skew) / sum, 1, 1e-10) << skew;
  }
  EXPECT_NEAR(zeta(10'000'000'000, 0.99), 26.46902820178302, 1e-8);
}

TEST(Zipf, TheExactFormPassesAChiSquaredTest) {
  constexpr std::size_t kItems = 333;
  constexpr std::size_t kMany = 1'000'000;
  for (const double skew : {0.0, 0.99, 1.0, 1.5}) {
    std::vector<double> counts(kItems);
    for (const std::uint64_t rank : draw_ranks({kItems, skew, Zipf::Form::kExact}, kMany)) {
      ++counts.at(rank);
    }
    double chi_squared = 0;
    for (std::size_t rank = 0; rank < kItems; ++rank) {
      const double expected = kMany * std::pow(rank + 1, -skew) / zeta(kItems, skew);
      chi_squared += std::pow(counts[rank] - expected, 2) / expected;
    }
    EXPECT_LT(chi_squared, kItems + 4 * std::sqrt(2 * kItems)) << skew;
  }
}

TEST(Zipf, PopularityFallsWithinABandToo) {
  // From 64 to 127 a band holds two ranks, and with a skew of 1 the first is 1.1% more popular.
  std::array<double, 2> counts{};
  for (const std::uint64_t rank : draw_ranks({128, 1, Zipf::Form::kExact}, 8'000'000)) {
    if (rank >= 64) ++counts.at(rank % 2);
  }
  EXPECT_NEAR(counts[0] / counts[1], 1.011, 0.006);
}

TEST(Zipf, AnyConstantWorksOnABillionItems) {
  constexpr std::uint64_t kItems = 1'000'000'000;
  for (const double skew : {0.3, 0.87, 1.0, 1.31, 10.0}) {
    const Numbers ranks = draw_ranks({kItems, skew, Zipf::Form::kExact});
    for (const std::uint64_t limit : {1, 1000, 1'000'000, 500'000'000, 1'000'000'000}) {
      EXPECT_NEAR(share_below(ranks, limit), zeta(limit, skew) / zeta(kItems, skew), 0.005) << skew;
    }
  }
}

TEST(Zipf, YcsbsFormFollowsGraysFormula) {
  constexpr double kItems = 1e6;
  constexpr double kSkew = 0.99;
  const double head = zeta(2, kSkew) / zeta(1'000'000, kSkew);
  const double eta = (1 - std::pow(2 / kItems, 1 - kSkew)) / (1 - head);
  const Numbers ranks = draw_ranks({1'000'000, kSkew, Zipf::Form::kYcsb});
  for (const int limit : {2, 3, 10, 1000, 100'000, 1'000'000}) {
    const double expected = 1 - (1 - std::pow(limit / kItems, 1 - kSkew)) / eta;
    EXPECT_NEAR(share_below(ranks, limit), expected, 0.004) << limit;
  }
}

TEST(RecordChooser, ScrambledZipfianGivesYcsbsHottestKeyTheSameShareAtAnySize) {
  for (const std::uint64_t records : {100'000, 1'000'000'000}) {
    const std::string count = "recordcount=" + std::to_string(records);
    const Numbers drawn = draw_records({"requestdistribution=zipfian", count});
    EXPECT_NEAR(share_of(drawn, scramble(0) % (records + 1)), 0.0378, 0.002);
  }
}

TEST(RecordChooser, ExactZipfianGivesTheHottestKeyMoreOfFewerRecords) {
  EXPECT_NEAR(share_of(draw_records({"requestdistribution=exactzipfian"}), 0), 0.129, 0.003);
}

TEST(RecordChooser, LatestFavoursTheNewestRecordAndReachesTheOldest) {
  const Numbers drawn = draw_records({"requestdistribution=latest"}, 500);
  EXPECT_NEAR(share_of(drawn, 1499), 1 / zeta(1500, 0.99), 0.003);
  EXPECT_EQ(std::ranges::min(drawn), 0);
}

TEST(RecordChooser, HotspotSendsItsShareToTheFirstRecords) {
  EXPECT_NEAR(share_below(draw_records({"requestdistribution=hotspot"}), 200), 0.8, 0.005);
}

TEST(RecordChooser, ExponentialSendsItsPercentileToTheNewestFraction) {
  const Numbers drawn = draw_records(
      {"requestdistribution=exponential", "exponential.frac=0.1", "exponential.percentile=90"});
  EXPECT_NEAR(share_below(drawn, 900), 0.1, 0.005);
}

TEST(RecordChooser, SequentialWalksItsRangeRoundAndRound) {
  const Numbers drawn =
      draw_records({"requestdistribution=sequential", "insertstart=7", "insertcount=3"});
  EXPECT_THAT(std::span{drawn}.first(5), testing::ElementsAre(7, 8, 9, 7, 8));
}

TEST(RecordChooser, UniformCoversItsRangeEvenly) {
  const Numbers drawn = draw_records({"insertstart=100", "insertcount=400"});
  EXPECT_EQ(std::ranges::min(drawn), 100);
  EXPECT_EQ(std::ranges::max(drawn), 499);
  EXPECT_NEAR(share_below(drawn, 200), 0.25, 0.005);
}

TEST(RecordChooser, NoDistributionDrawsARecordThatDoesNotExist) {
  for (const std::string name :
       {"uniform", "zipfian", "exactzipfian", "latest", "hotspot", "sequential", "exponential"}) {
    for (const std::uint64_t records : {1, 2, 3, 100}) {
      const Workload workload =
          workload_with({"requestdistribution=" + name, "recordcount=" + std::to_string(records),
                         "insertproportion=1", "operationcount=1e15"});
      std::atomic<std::uint64_t> sequence = 0;
      Numbers drawn(200);
      RecordChooser{workload, sequence, 1}.draw(drawn, records);
      EXPECT_LT(std::ranges::max(drawn), records) << name;
    }
  }
}

TEST(RecordSample, WeighsTheEndOfALongRunLikeItsStart) {
  RecordSample sample{1};
  Numbers block(50);
  for (std::uint64_t i = 0; i < 40'000; ++i) {
    std::iota(block.begin(), block.end(), i * block.size());
    if (i >= 36'000) std::ranges::fill(block, 0);
    sample.offer(block);
  }
  EXPECT_NEAR(sample.hottest().hottest_share(), 0.1, 0.005);
}

TEST(HotRecords, ARecordThatIsSecondEverywhereCanBeHottestOverall) {
  HotRecords total{{{1, 6}, {2, 4}}, 10};
  total += HotRecords{{{3, 6}, {2, 4}}, 10};
  EXPECT_EQ(total.hottest_share(), 0.4);
}

}  // namespace
}  // namespace pippin::ycsb
