#include "kv/heap/free_lists.h"

#include <utility>

namespace pippin::kv {

void FreeLists::add_gap(rdma::Extent gap) {
  if (gap.size == 0) return;
  // Merge a gap that directly follows the gap being carved, so that consecutive grants do not each
  // leave a remnant at their end.
  if (carved_.start + carved_.size == gap.start) {
    carved_.size += gap.size;
    return;
  }
  gaps_[SizeClass::within(gap.size).index()].push_back(gap);
  gap_bytes_ += gap.size;
}

void FreeLists::spill_if_long(SizeClass size_class) {
  std::vector<Chunk>& list = lists_[size_class.index()];
  if (list.size() < 2 * kSegmentSize) return;
  const auto end = list.begin() + kSegmentSize;
  spilled_[size_class.index()].emplace_back(list.begin(), end);
  list.erase(list.begin(), end);
}

bool FreeLists::take_segment(SizeClass size_class) {
  const auto found = spilled_.find(size_class.index());
  if (found == spilled_.end()) return false;
  lists_[size_class.index()] = found->second.back();
  found->second.pop_back();
  if (found->second.empty()) spilled_.erase(found);
  return true;
}

bool FreeLists::turn_to_gap_for(SizeClass size_class) {
  for (std::vector<rdma::Extent>& gaps : std::span{gaps_}.subspan(size_class.index())) {
    if (gaps.empty()) continue;
    const rdma::Extent tightest = gaps.back();
    gaps.pop_back();
    gap_bytes_ -= tightest.size;
    add_gap(std::exchange(carved_, tightest));
    return true;
  }
  return false;
}

bool FreeLists::break_up_larger_than(SizeClass size_class) {
  for (std::size_t index = size_class.index() + 1; index < SizeClass::kCount; ++index) {
    if (lists_[index].empty() && !unspill(SizeClass{index})) continue;
    // No chunk of the larger class may start here again, since its parity would be lost.
    const rdma::Extent whole = take(SizeClass{index}).extent();
    put({whole.start, size_class});
    add_gap({whole.start + size_class.bytes(), whole.size - size_class.bytes()});
    return true;
  }
  return false;
}

void FreeLists::drop_if(FunctionRef<bool(rdma::Extent)> is_lost, FunctionRef<void()> pause) {
  const auto is_lost_chunk = [&](Chunk chunk) { return is_lost(chunk.extent()); };
  add_gap(std::exchange(carved_, {}));
  for (std::vector<Chunk>& list : lists_) std::erase_if(list, is_lost_chunk);
  gap_bytes_ = 0;
  for (std::vector<rdma::Extent>& gaps : gaps_) {
    std::erase_if(gaps, is_lost);
    for (const rdma::Extent gap : gaps) gap_bytes_ += gap.size;
  }
  for (auto& [index, segments] : std::exchange(spilled_, {})) {
    for (; !segments.empty(); segments.pop_back(), pause()) {
      std::erase_if(segments.back(), is_lost_chunk);
      if (!segments.back().empty()) spilled_[index].push_back(std::move(segments.back()));
    }
  }
}

std::uint64_t FreeLists::free_bytes() const {
  std::uint64_t bytes = carved_.size + gap_bytes_;
  for (const std::vector<Chunk>& list : lists_) {
    if (!list.empty()) bytes += list.size() * list.front().size();
  }
  for (const auto& [index, segments] : spilled_) {
    for (const std::vector<Chunk>& each : segments) bytes += each.size() * each.front().size();
  }
  return bytes;
}

}  // namespace pippin::kv
