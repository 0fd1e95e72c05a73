#include "kv/heap/allocator.h"

#include <utility>

namespace pippin::kv {

void Allocator::carve_from(rdma::Extent block) {
  while (block_.size >= SizeClass::kUnit) put(carve(SizeClass::within(block_.size)));
  block_ = block;
}

bool Allocator::carve_from_larger_than(SizeClass size_class) {
  for (std::size_t index = size_class.index() + 1; index < SizeClass::kCount; ++index) {
    if (shelves_[index].chunks.empty()) continue;
    const Chunk larger = take(SizeClass{index});
    carve_from({larger.address(), larger.size()});
    return true;
  }
  return false;
}

std::size_t Allocator::count_unused(SizeClass size_class) {
  Shelf& shelf = shelves_[size_class.index()];
  return std::exchange(shelf.unused, shelf.chunks.size());
}

}  // namespace pippin::kv
