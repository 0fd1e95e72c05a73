#pragma once

#include <array>
#include <map>
#include <vector>

#include <pippin/function_ref.h>

#include "kv/format/chunk.h"

namespace pippin::kv {

/// The free remote memory that one core owns: a free list of chunks per size class, and gaps from
/// which chunks of any size can be carved. It is all local bookkeeping, and sends no verb.
class FreeLists {
 public:
  /// A chunk of the class, or none.
  Chunk take(SizeClass size_class) {
    std::vector<Chunk>& list = lists_[size_class.index()];
    if (list.empty() && !unspill(size_class)) return carve(size_class);
    const Chunk chunk = list.back();
    list.pop_back();
    return chunk;
  }

  /// The chunk that `take` would return after `later` other calls, if it comes from the free list.
  /// None if it would be carved from a gap.
  Chunk peek(SizeClass size_class, std::size_t later) const {
    const std::vector<Chunk>& list = lists_[size_class.index()];
    return later < list.size() ? list[list.size() - 1 - later] : Chunk{};
  }

  /// Both add free memory, which no client may still be reading.
  void put(Chunk chunk) {
    std::vector<Chunk>& list = lists_[chunk.size_class().index()];
    if (list.size() == list.capacity()) [[unlikely]]
      spill_if_long(chunk.size_class());
    list.push_back(chunk);
  }
  void add_gap(rdma::Extent gap);

  /// Turns a free chunk that is larger than `size_class` into a gap. False if there is none.
  bool break_up_larger_than(SizeClass size_class);

  /// Forgets the chunks and gaps for which `is_lost` returns true. It calls `pause`, which may
  /// park, between the segments of long lists. No lost chunk can be taken meanwhile.
  void drop_if(FunctionRef<bool(rdma::Extent)> is_lost, FunctionRef<void()> pause);

  std::uint64_t free_bytes() const;

 private:
  // A list that grows long is spilled in segments of this many chunks. Copying or searching
  // millions at once would stall the core.
  static constexpr std::size_t kSegmentSize = 32 * 1024;

  using Segments = std::map<std::size_t, std::vector<std::vector<Chunk>>>;

  void spill_if_long(SizeClass size_class);
  bool unspill(SizeClass size_class) { return !spilled_.empty() && take_segment(size_class); }
  bool take_segment(SizeClass size_class);

  Chunk carve(SizeClass size_class) {
    const std::size_t size = size_class.bytes();
    if (carved_.size < size && !turn_to_gap_for(size_class)) return {};
    const Chunk chunk{carved_.start, size_class};
    carved_ = {carved_.start + size, carved_.size - size};
    return chunk;
  }

  bool turn_to_gap_for(SizeClass size_class);

  rdma::Extent carved_;
  std::array<std::vector<Chunk>, SizeClass::kCount> lists_;
  Segments spilled_;  // By size class. No entry and no segment is empty.
  // Gaps, by the largest size class that fits in them.
  std::array<std::vector<rdma::Extent>, SizeClass::kCount> gaps_;
  std::uint64_t gap_bytes_ = 0;
};

}  // namespace pippin::kv
