#pragma once

#include <utility>

#include "kv/heap/heap.h"

namespace pippin::kv {

/// A chunk that nothing points to yet. It goes back to the heap unless it is released.
///
/// A garbage collection may free the chunk while the owner holds no `Pin`. So check `holds` under
/// the same `Pin` under which the chunk is written and published.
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

  // Each of these gets a chunk of the class, unless the reservation already holds one. They behave
  // like the calls of the same name in `Heap` and `WriteThrottle`.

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

  /// Gives back this reservation's chunk, and takes over the chunk of `other`.
  void take_from(Reservation& other) {
    discard();
    allocation_ = std::exchange(other.allocation_, {});
    invalidations_ = other.invalidations_;
  }

  /// Makes the reservation valid again, which is safe only under a `Pin` during which it once was
  /// valid. Publish or `abandon` the chunk before that pin ends.
  void renew() { invalidations_ = heap_.invalidations(); }

  /// Leaves the chunk, if there is one, to the collector.
  void abandon() {
    if (chunk()) heap_.abandon(release());
  }

  /// Splits the chunk, whose size must be a power of two, and gives the upper half to `other`.
  /// `other` gives back its own chunk first.
  void share_with(Reservation& other) {
    const SizeClass half = SizeClass::at_least(chunk().size() / 2);
    other.discard();
    other.keep({{chunk().address() + half.bytes(), half}});
    other.invalidations_ = invalidations_;
    allocation_.chunk = {chunk().address(), half};
  }

  Chunk chunk() const { return allocation_.chunk; }
  std::uint64_t version() const { return allocation_.version; }
  const Heap& heap() const { return heap_; }

  /// Gives up ownership of the chunk. Call once a slot points to the chunk, or might.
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
