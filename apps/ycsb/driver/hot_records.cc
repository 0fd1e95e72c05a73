#include "apps/ycsb/driver/hot_records.h"

#include <algorithm>
#include <functional>

namespace pippin::ycsb {

HotRecords::HotRecords(std::vector<Entry> entries, std::uint64_t draws) : draws_{draws} {
  std::ranges::sort(entries, {}, &Entry::record);
  std::vector<Entry> sums;
  for (const Entry& entry : entries) {
    if (sums.empty() || sums.back().record != entry.record) sums.push_back({entry.record, 0});
    sums.back().draws += entry.draws;
  }
  std::ranges::partial_sort_copy(sums, hottest_, std::greater{}, &Entry::draws, &Entry::draws);
}

HotRecords& HotRecords::operator+=(const HotRecords& other) {
  std::vector<Entry> entries{hottest_.begin(), hottest_.end()};
  entries.insert(entries.end(), other.hottest_.begin(), other.hottest_.end());
  return *this = {std::move(entries), draws_ + other.draws_};
}

double HotRecords::hottest_share() const {
  return draws_ == 0 ? 0 : hottest_.front().draws / static_cast<double>(draws_);
}

RecordSample::RecordSample(std::uint64_t seed) : random_{seed}, kept_(std::size_t{1} << 17) {}

void RecordSample::offer(std::span<const std::uint64_t> records) {
  // Gaps are random, because regular ones could fall in step with a sequential walk.
  for (; next_ < offered_ + records.size(); next_ += 1 + random_.below(2 * mean_gap_ - 1)) {
    if (size_ == kept_.size()) thin_out();
    kept_[size_++] = records[next_ - offered_];
  }
  offered_ += records.size();
}

void RecordSample::thin_out() {
  size_ /= 2;
  mean_gap_ *= 2;
  Random random{random_.bits()};
  for (std::size_t i = 0; i < size_; ++i) kept_[i] = kept_[2 * i + random.below(2)];
}

HotRecords RecordSample::hottest() const {
  std::vector<HotRecords::Entry> entries;
  entries.reserve(size_);
  for (const std::uint64_t record : std::span{kept_}.first(size_)) {
    entries.push_back({record, static_cast<double>(offered_) / static_cast<double>(size_)});
  }
  return {std::move(entries), offered_};
}

}  // namespace pippin::ycsb
