#include "kv/gc/evictor.h"

#include <numeric>

namespace pippin::kv {

Evictor::Evictor(Context& context)
    : connection_{context.connection},
      reclaimer_{context.heap.reclaimer()},
      store_{context.store},
      counters_{context.counters},
      remover_{context},
      stamps_{open_area(connection_, "kv/recency",
                        std::min(connection_.membership().region_size / 64, 64 * kMiB),
                        "no eviction")},
      bytes_per_tick_{connection_.membership().region_size / 32} {
  set_clock();
}

void Evictor::set_clock() {
  rounds_at_setting_ = reclaimer_.rounds();
  const std::uint64_t own = std::exchange(unreported_bytes_, 0);
  const std::uint64_t all = rdma::fetch_and_add(connection_, store_.bytes_written(), own) + own;
  now_ = static_cast<Tick>(all / bytes_per_tick_);
}

void Evictor::touch(const Key& key, std::size_t bytes_written) {
  unreported_bytes_ += bytes_written;
  if (unreported_bytes_ > bytes_per_tick_ / 8 || rounds_at_setting_ != reclaimer_.rounds())
    set_clock();
  rdma::Batch batch{connection_};
  batch.write(stamp_of(key), bytes_of(now_));
  // No need to wait: the operation's own verbs follow the WRITE, and its source, `now_`, stays
  // valid.
  batch.release();
}

Evictor::Tick Evictor::least_age_to_evict(std::span<const Tick> ages) {
  constexpr std::uint32_t kRemembered = 8192;
  for (const Tick age : ages) ++ages_seen_[age];
  const std::uint32_t all = std::reduce(ages_seen_.begin(), ages_seen_.end());
  std::size_t least = ages_seen_.size() - 1;
  for (std::uint32_t older = ages_seen_[least]; 8 * older < all;) older += ages_seen_[--least];
  if (all > kRemembered) {
    for (std::uint32_t& count : ages_seen_) count /= 2;
  }
  return static_cast<Tick>(least);
}

bool Evictor::evict(std::uint64_t bytes) {
  set_clock();
  std::uint64_t freed = 0;
  std::vector<Tick> ages;
  const auto pick = [&](std::span<const SlotSnapshot> slots, const RecordCopies& records,
                        std::vector<std::size_t>& victims) {
    ages.resize(slots.size());
    rdma::Batch batch{connection_};
    for (std::size_t i = 0; i < slots.size(); ++i) {
      batch.read(stamp_of(remover_.key_of(records[i])), mutable_bytes_of(ages[i]));
    }
    batch.wait();
    // Another client's clock may be a few ticks ahead. Its stamps count as age 0, or they would
    // wrap around and look like the oldest.
    constexpr Tick kAhead = 252;
    for (Tick& age : ages) age = static_cast<Tick>(now_ - age) < kAhead ? now_ - age : 0;

    const Tick least = least_age_to_evict(ages);
    std::uint64_t picked = freed;
    for (std::size_t i = 0; i < slots.size() && picked < bytes; ++i) {
      if (ages[i] < least) continue;
      victims.push_back(i);
      picked += slots[i].word.chunk().size();
    }
  };

  // The walk resumes where the previous call stopped, so the first lap is only a partial one.
  for (int laps = 0; freed < bytes && laps < (freed == 0 ? 3 : 2);) {
    const KeyRemover::Progress progress = remover_.step(/*only_expiring=*/false, pick);
    freed += progress.bytes;
    counters_.evicted += progress.keys;
    if (progress.ended_a_lap && ++laps == 2) ages_seen_ = {};
  }
  return freed != 0;
}

}  // namespace pippin::kv
