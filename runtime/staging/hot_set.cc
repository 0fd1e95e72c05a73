#include "runtime/staging/hot_set.h"

#include <algorithm>
#include <functional>

namespace pippin::runtime {

HotSet::HotSet(std::span<const std::uint64_t> ranked) {
  for (std::uint32_t rank = 0; rank < std::min<std::size_t>(ranked.size(), kMostKeys); ++rank) {
    std::size_t place = ranked[rank] % kPlaces;
    while (entries_[place] != 0) place = (place + 1) % kPlaces;
    entries_[place] = tag_of(ranked[rank]) * kPlaces + rank + 1;
  }
}

/// Counts the key and returns its estimate. This is a conservative update: it raises only the key's
/// lowest counters, which keeps the estimates of other keys lower.
std::uint32_t Popularity::count_in_sketch(std::uint64_t hash) {
  const auto counter = [&](std::size_t row) -> std::uint32_t& {
    return sketch_[row * kColumns + (hash >> 16 * row) % kColumns];
  };
  const std::uint32_t count = std::min({counter(0), counter(1), counter(2), counter(3)}) + 1;
  for (std::size_t row = 0; row < kRows; ++row) counter(row) = std::max(counter(row), count);
  return count;
}

void Popularity::add(std::uint64_t hash) {
  const Leader leader{count_in_sketch(hash), hash};
  const bool is_full = heap_.size() == HotSet::kMostKeys;
  if (leader.count == 1 || (is_full && leader.count <= heap_.front().count)) return;
  if (const auto known = places_.find(hash); known != places_.end()) {
    settle(known->second, leader);
  } else if (is_full) {
    places_.erase(heap_.front().hash);
    settle(0, leader);
  } else {
    heap_.push_back(leader);
    settle(heap_.size() - 1, leader);
  }
}

/// Sifts `leader` up or down the heap to its position, starting from the vacant `place`.
void Popularity::settle(std::size_t place, Leader leader) {
  const auto fill_from = [&](std::size_t other) {
    heap_[place] = heap_[other];
    places_[heap_[place].hash] = place;
    place = other;
  };
  while (place != 0 && heap_[(place - 1) / 2].count > leader.count) fill_from((place - 1) / 2);
  for (std::size_t child = 2 * place + 1; child < heap_.size(); child = 2 * place + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].count < heap_[child].count) ++child;
    if (heap_[child].count >= leader.count) break;
    fill_from(child);
  }
  heap_[place] = leader;
  places_[leader.hash] = place;
}

void Popularity::fade() {
  for (std::uint32_t& count : sketch_) count /= 2;
  for (Leader& leader : heap_) leader.count /= 2;
}

std::vector<std::uint64_t> Popularity::ranked() const {
  std::vector<Leader> leaders = heap_;
  std::ranges::sort(leaders, std::greater{}, &Leader::count);
  std::vector<std::uint64_t> hashes(leaders.size());
  std::ranges::transform(leaders, hashes.begin(), &Leader::hash);
  return hashes;
}

}  // namespace pippin::runtime
