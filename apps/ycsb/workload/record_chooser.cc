#include "apps/ycsb/workload/record_chooser.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "apps/ycsb/workload/block.h"
#include "apps/ycsb/workload/key_names.h"

namespace pippin::ycsb {
namespace {

/// YCSB's scrambled Zipfian ranks this many items, whatever the number of records.
constexpr std::uint64_t kScrambledItems = 10'000'000'001;

/// Takes remainders of numbers up to 2^63 by multiplying, which is faster than dividing.
class Modulus {
 public:
  explicit Modulus(std::uint64_t divisor)
      : divisor_{divisor}, inverse_{std::numeric_limits<std::uint64_t>::max() / divisor} {}

  friend std::uint64_t operator%(std::uint64_t number, const Modulus& by) {
    const std::uint64_t rest = number - multiply_high(number, by.inverse_) * by.divisor_;
    return std::min(rest, rest - by.divisor_);  // The quotient is at most one too small.
  }

 private:
  std::uint64_t divisor_;
  std::uint64_t inverse_;
};

std::uint64_t scale(std::uint64_t count, double factor) {
  return static_cast<std::uint64_t>(static_cast<double>(count) * factor);
}

Zipf ranks_for(const Workload& workload) {
  const double skew = workload.popularity.zipfian_constant;
  switch (workload.popularity.kind) {
    case Popularity::kZipfian: return {kScrambledItems, skew, Zipf::Form::kYcsb};
    case Popularity::kLatest: return {workload.record_count, skew, Zipf::Form::kYcsb};
    case Popularity::kExactZipfian: return {workload.insert_count, skew, Zipf::Form::kExact};
    default: return {1, skew, Zipf::Form::kExact};
  }
}

}  // namespace

RecordChooser::RecordChooser(const Workload& workload, std::atomic<std::uint64_t>& sequence,
                             std::uint64_t seed)
    : workload_{workload}, sequence_{sequence}, random_{seed}, ranks_{ranks_for(workload)} {}

template <class Draw>
void RecordChooser::fill(std::span<std::uint64_t> records, Draw one) {
  run_vectorized([this, records, one] {
    // Work on local copies, which the compiler knows cannot alias `records`.
    const Draw draw = one;
    Random random = random_;
    for (std::uint64_t& record : records) record = draw(random);
    random_ = random;
  });
}

void RecordChooser::draw(std::span<std::uint64_t> records, std::uint64_t existing) {
  if (records.empty()) return;
  const std::uint64_t first = workload_.insert_start;
  const std::uint64_t count = workload_.insert_count;
  switch (workload_.popularity.kind) {
    case Popularity::kUniform:
      return fill(records, [=](Random& random) { return first + random.below(count); });
    case Popularity::kExactZipfian:
      return fill(records, [=, this](Random& random) { return first + ranks_.draw(random); });
    case Popularity::kZipfian: return draw_scrambled(records, existing);
    case Popularity::kLatest: return draw_latest(records, existing);
    case Popularity::kHotspot: return draw_hotspot(records);
    case Popularity::kSequential: return draw_sequential(records);
    case Popularity::kExponential: return draw_exponential(records, existing);
  }
}

// Ranks are scattered over the loaded records plus twice the expected inserts, so that inserts do
// not change which records are hot. A draw that hits a record not yet inserted is repeated. The
// range is exactly YCSB's, including its one extra record, so the same keys are hot.
void RecordChooser::draw_scrambled(std::span<std::uint64_t> records, std::uint64_t existing) {
  constexpr int kMostRedraws = 256;
  const std::uint64_t first = workload_.insert_start;
  const std::uint64_t room =
      scale(workload_.operation_count, 2 * workload_.share_of(Operation::kInsert));
  const Modulus range{workload_.insert_count + room + 1};

  fill(records, [this](Random& random) { return ranks_.draw(random); });
  run_vectorized([records] {
    for (std::uint64_t& record : records) record = scramble(record);
  });
  for (std::uint64_t& record : records) {
    record = first + record % range;
    for (int redraws = 0; record >= existing; ++redraws) [[unlikely]] {
      const std::uint64_t hash = scramble(ranks_.draw(random_));
      record = first + (redraws < kMostRedraws ? hash % range : hash % (existing - first));
    }
  }
}

void RecordChooser::draw_latest(std::span<std::uint64_t> records, std::uint64_t existing) {
  if (existing > ranks_.items()) {
    ranks_ = {existing + existing / 4, workload_.popularity.zipfian_constant, Zipf::Form::kYcsb};
  }
  fill(records, [=, this](Random& random) {
    for (;;) {
      if (const std::uint64_t age = ranks_.draw(random); age < existing) return existing - 1 - age;
    }
  });
}

void RecordChooser::draw_hotspot(std::span<std::uint64_t> records) {
  const std::uint64_t first = workload_.insert_start;
  const std::uint64_t hot = scale(workload_.insert_count, workload_.popularity.hot_records);
  const std::uint64_t cold = workload_.insert_count - hot;
  const double hot_draws = hot == 0 ? 0 : cold == 0 ? 1 : workload_.popularity.hot_draws;
  fill(records, [=](Random& random) {
    const bool is_cold = random.fraction() >= hot_draws;
    return first + (is_cold ? hot : 0) + random.below(is_cold ? cold : hot);
  });
}

void RecordChooser::draw_sequential(std::span<std::uint64_t> records) {
  const Modulus count{workload_.insert_count};
  std::uint64_t step = sequence_.fetch_add(records.size(), std::memory_order_relaxed);
  for (std::uint64_t& record : records) record = workload_.insert_start + step++ % count;
}

// Samples a record's age by inverting the exponential distribution, truncated at the oldest record.
void RecordChooser::draw_exponential(std::span<std::uint64_t> records, std::uint64_t existing) {
  const Popularity& popularity = workload_.popularity;
  const double mean_age = static_cast<double>(workload_.record_count) * popularity.hot_records /
                          -std::log1p(-popularity.hot_draws);
  const double within = -std::expm1(-static_cast<double>(existing) / mean_age);
  fill(records, [=](Random& random) {
    const double age = -mean_age * std::log(1 - within * random.fraction());
    return existing - 1 - std::min(static_cast<std::uint64_t>(age), existing - 1);
  });
}

}  // namespace pippin::ycsb
