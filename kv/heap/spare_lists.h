#pragma once

#include <optional>

#include "kv/heap/allocator.h"
#include "kv/root.h"

namespace pippin::kv {

/// Free chunks that any client may take, so that what one core erases another can fill.
///
/// Each size class has a lock-free stack of manifests on the memory node. A manifest is itself a
/// chunk, which holds the next manifest, a count, and that many chunks of the class. Every call
/// parks. One fiber at a time may push, and one may make the other calls.
class SpareLists {
 public:
  /// The manifest that carries the most.
  static constexpr SizeClass kFullManifest = SizeClass::holding(2 * kKiB);

  /// How many chunks a manifest of this class can list.
  static std::size_t capacity_of(SizeClass manifest);

  /// What a manifest starts with.
  struct Header {
    std::uint64_t next;
    std::uint64_t count;
  };

  SpareLists(rdma::Connection& connection, const Root& root);

  /// Gives away `manifest`, and `chunks`, which are all of `size_class` and fit in it.
  void push(SizeClass size_class, Chunk manifest, std::span<const Chunk> chunks);

  /// Moves the top manifest's chunks to `allocator`, and returns the manifest; none if the list is
  /// empty. Call under a `Pin` and retire the manifest: then it cannot be back on top, with another
  /// next, while a slower client still means to pop it.
  Chunk pop(SizeClass size_class, Allocator& allocator);

  /// The first class above `size_class` whose list is not empty.
  std::optional<SizeClass> first_larger_than(SizeClass size_class);

 private:
  rdma::Connection& connection_;
  const Root& root_;
  rdma::Buffer outgoing_;
  rdma::Buffer incoming_;
};

}  // namespace pippin::kv
