#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "kv/heap/chunk.h"

namespace pippin::kv {

/// The free remote memory that one core owns: a list per size class, and the rest of one block. It
/// is all local bookkeeping, and sends no verb.
class Allocator {
 public:
  /// A chunk of the class, or none.
  Chunk take(SizeClass size_class) {
    Shelf& shelf = shelves_[size_class.index()];
    if (shelf.chunks.empty()) return carve(size_class);
    const Chunk chunk = shelf.chunks.back();
    shelf.chunks.pop_back();
    shelf.unused = std::min(shelf.unused, shelf.chunks.size());
    return chunk;
  }

  /// Adds a chunk that nobody can be reading.
  void put(Chunk chunk) { shelves_[chunk.size_class().index()].chunks.push_back(chunk); }

  /// Carves from `block` from now on. What was left of the last one goes on the lists.
  void carve_from(rdma::Extent block);

  /// Starts carving from a free chunk larger than `size_class`. False if there is none.
  bool carve_from_larger_than(SizeClass size_class);

  std::size_t count(SizeClass size_class) const {
    return shelves_[size_class.index()].chunks.size();
  }

  /// How many chunks of the class have lain unused since the last call.
  std::size_t count_unused(SizeClass size_class);

 private:
  struct Shelf {
    std::vector<Chunk> chunks;
    std::size_t unused = 0;  // The fewest that it has held lately.
  };

  Chunk carve(SizeClass size_class) {
    const std::size_t size = size_class.bytes();
    if (block_.size < size) return {};
    const Chunk chunk{block_.start, size_class};
    block_ = {block_.start + size, block_.size - size};
    return chunk;
  }

  rdma::Extent block_;
  std::array<Shelf, SizeClass::kCount> shelves_;
};

}  // namespace pippin::kv
