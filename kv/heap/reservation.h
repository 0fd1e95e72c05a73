#pragma once

#include <utility>

#include "kv/heap/heap.h"

namespace pippin::kv {

/// A chunk that nothing points to yet. It goes back to the heap unless it is released.
///
/// A collection may take it away between two pins. So ask `holds` under the `Pin` under which the
/// chunk is written and published.
class Reservation {
 public:
  explicit Reservation(Heap& heap) : heap_{heap} {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { discard(); }

  bool is_valid() const { return allocation_.chunk && invalidations_ == heap_.invalidations(); }
  bool holds(SizeClass size_class) const {
    return chunk().size_class() == size_class && is_valid();
  }

  // Each makes sure that it holds a chunk of the class, as the heap's call of that name does.

  [[gnu::always_inline]] bool try_allocate(SizeClass size_class) {
    if (holds(size_class)) return true;
    discard();
    return keep(heap_.try_allocate(size_class));
  }

  bool obtain(SizeClass size_class, Reserve reserve = Reserve::kKeep) {
    return try_allocate(size_class) || keep(heap_.obtain(size_class, reserve));
  }

  void allocate(SizeClass size_class, Reserve reserve = Reserve::kKeep) {
    if (!try_allocate(size_class)) keep(heap_.throttle().allocate(size_class, reserve));
  }

  /// Takes what `other` holds, in the place of what this does.
  void take_from(Reservation& other) {
    discard();
    allocation_ = std::exchange(other.allocation_, {});
    invalidations_ = other.invalidations_;
  }

  /// Gives half of a chunk whose size is a power of two to `other`, in the place of what that
  /// holds.
  void share_with(Reservation& other) {
    const SizeClass half = SizeClass::view(chunk().size() / 2);
    other.discard();
    other.keep({{chunk().address() + half.bytes(), half}});
    other.invalidations_ = invalidations_;
    allocation_.chunk = {chunk().address(), half};
  }

  Chunk chunk() const { return allocation_.chunk; }
  std::uint64_t version() const { return allocation_.version; }

  /// Call once a slot points to the chunk, or may.
  Chunk release() { return std::exchange(allocation_.chunk, {}); }

 private:
  void discard() {
    if (chunk()) [[unlikely]]
      give_back();
  }

  [[gnu::noinline]] void give_back() { heap_.free(release(), invalidations_); }

  bool keep(const Allocation& allocation) {
    allocation_ = allocation;
    invalidations_ = heap_.invalidations();
    return static_cast<bool>(chunk());
  }

  Heap& heap_;
  Allocation allocation_;
  std::uint64_t invalidations_ = 0;
};

}  // namespace pippin::kv
