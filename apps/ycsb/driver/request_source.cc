#include "apps/ycsb/driver/request_source.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pippin::ycsb {

RequestSource::RequestSource(Plan& plan, unsigned core, Budget& budget, Random random)
    : names_{plan.workload.hashed_keys, plan.workload.zero_padding},
      plan_{plan},
      budget_{budget},
      random_{random.bits()},
      chooser_{plan.workload, plan.sequence, random.bits()},
      inserts_{plan.inserts, core},
      sample_{random.bits()} {
  if (const ScanLengths& scans = plan.workload.scan_lengths; scans.is_zipfian) {
    scan_ranks_.emplace(scans.longest - scans.shortest + 1, 0.99, Zipf::Form::kYcsb);
  }
  constexpr std::array<double, kOperationKinds> kOnlyInserts{0, 0, 1, 0, 0};
  const auto& mix = plan.stage == Stage::kLoad ? kOnlyInserts : plan.workload.mix;
  double sum = 0;
  for (std::size_t i = 0; i < bounds_.size(); ++i) {
    sum += mix[i];
    bounds_[i] = std::llround(sum * 0x1p32);
  }
}

bool RequestSource::refill() {
  if (chunk_.size() == 0) chunk_ = budget_.take();
  if (chunk_.size() == 0) return false;
  taken_ = 0;
  size_ = std::min<std::size_t>(chunk_.size(), kBlockSize);
  const std::span records{records_.data(), size_};

  choose_actions();
  if (plan_.stage == Stage::kLoad) {
    std::iota(records.begin(), records.end(), chunk_.first);
  } else if (plan_.workload.share_of(Operation::kInsert) > 0) {
    choose_among_inserts(records);
  } else {
    chooser_.draw(records, plan_.workload.record_count);
  }
  sample_.offer(records);
  names_.name(records_, keys_);
  chunk_.first += size_;
  return true;
}

std::size_t RequestSource::draw_scan_length() {
  const ScanLengths& scans = plan_.workload.scan_lengths;
  return scans.shortest + (scan_ranks_ ? scan_ranks_->draw(random_)
                                       : random_.below(scans.longest - scans.shortest + 1));
}

void RequestSource::choose_actions() {
  run_vectorized([this] {
    Random random = random_;
#pragma GCC unroll 4
    for (std::uint64_t& bits : dice_) bits = random.bits();
    random_ = random;

    for (std::size_t i = 0; i < kBlockSize; ++i) {
      const auto place = static_cast<std::int64_t>(dice_[i] >> 32);
      std::uint64_t kind = 0;
      for (const std::int64_t bound : bounds_) kind += place >= bound ? 1 : 0;
      actions_[i] = {static_cast<Operation>(kind), static_cast<std::uint32_t>(dice_[i])};
    }
  });
}

void RequestSource::choose_among_inserts(std::span<std::uint64_t> records) {
  const std::span actions{actions_.data(), size_};
  const auto inserts = std::ranges::count(actions, Operation::kInsert, &Action::operation);
  inserts_.publish();
  std::size_t drawn = size_ - inserts;
  chooser_.draw(records.first(drawn), plan_.inserts.existing());

  // Go backward, so that the drawn records can be spread out in place, leaving gaps for the
  // inserts, without overwriting a record that has not moved yet.
  std::uint64_t fresh = inserts_.take(inserts) + inserts;
  for (std::size_t i = size_; i-- > 0;) {
    records[i] = actions[i].operation() == Operation::kInsert ? --fresh : records[--drawn];
    actions[i].join(inserts_.batch());
  }

  // Each process numbers its inserts independently. Interleave the numbers so that two processes
  // never insert the same record.
  const std::uint64_t loaded = plan_.workload.record_count;
  const WorkPart process = plan_.process;
  if (process.count == 1) return;
  for (std::uint64_t& record : records) {
    if (record >= loaded) record = loaded + (record - loaded) * process.count + process.index;
  }
}

}  // namespace pippin::ycsb
