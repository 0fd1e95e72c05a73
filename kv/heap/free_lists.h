#pragma once

#include <array>
#include <vector>

#include <pippin/function_ref.h>

#include "kv/format/chunk.h"

namespace pippin::kv {

/// The free remote memory that one core owns: a shelf of chunks per size class, and gaps that any
/// chunk can be carved from. It is all local bookkeeping, and sends no verb.
class FreeLists {
 public:
  /// A chunk of the class, or none.
  Chunk take(SizeClass size_class) {
    std::vector<Chunk>& list = lists_[size_class.index()];
    if (list.empty()) return carve(size_class);
    const Chunk chunk = list.back();
    list.pop_back();
    return chunk;
  }

  /// What `take` would give after so many others, if that has been used before.
  Chunk peek(SizeClass size_class, std::size_t later) const {
    const std::vector<Chunk>& list = lists_[size_class.index()];
    return later < list.size() ? list[list.size() - 1 - later] : Chunk{};
  }

  /// Each adds memory that nobody can be reading.
  void put(Chunk chunk) { lists_[chunk.size_class().index()].push_back(chunk); }
  void add_gap(rdma::Extent gap);

  /// Makes a gap of a chunk that is larger than `size_class`. False if there is none.
  bool break_up_larger_than(SizeClass size_class);

  /// Gives up the pieces that `is_lost` names.
  void drop_if(FunctionRef<bool(rdma::Extent)> is_lost);

  std::uint64_t free_bytes() const;

 private:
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
  std::array<std::vector<rdma::Extent>, SizeClass::kCount> gaps_;  // By the largest that fits.
  std::uint64_t gap_bytes_ = 0;
};

}  // namespace pippin::kv
