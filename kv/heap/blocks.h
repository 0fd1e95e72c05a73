#pragma once

#include <vector>

#include "base/bitmap.h"
#include "kv/format/block_summary.h"
#include "kv/format/chunk.h"
#include "kv/format/root.h"

namespace pippin::kv {

/// How much of a node's last free memory an allocation may use.
enum class Reserve : std::uint8_t {
  kKeep,
  /// The *headroom*, on which writers live while a collection runs in the background.
  kUseHeadroom,
  /// Also the memory that `reserve_of` sets aside. That is for work that frees memory, for
  /// short-lived allocations, and for steps that must follow a commit.
  kUse,
};

/// Divides the heap into equal blocks, the unit of garbage collection, and tracks the free memory
/// that no client has taken yet.
///
/// A collection leaves each block that it has swept *open*, with a bitmap of the 16-byte units that
/// are in use. A client takes all the gaps of a block by closing it, with one CAS on its summary.
/// Chunks and gaps may cross block boundaries. Every call that reaches the node parks.
class Blocks {
 public:
  using Summary = BlockSummary;

  /// A range of consecutive blocks.
  struct Run {
    explicit operator bool() const { return first != end; }

    std::size_t first = 0;
    std::size_t end = 0;
  };

  Blocks(rdma::Connection& connection, const Root& root);

  std::uint64_t size() const { return std::uint64_t{1} << shift_; }
  std::size_t units() const { return size() / SizeClass::kUnit; }
  std::size_t count() const { return count_; }
  rdma::RemoteAddress start_of(std::size_t block) const { return {block << shift_}; }
  std::uint64_t free_in(Summary summary) const { return size() * summary.share / Summary::kWhole; }

  /// Calls `visit(block, piece)` for each block's piece of `extent`.
  template <class Visit>
  void for_each_piece(rdma::Extent extent, Visit visit) const {
    const std::uint64_t end = extent.start.offset + extent.size;
    for (std::uint64_t from = extent.start.offset; from < end;) {
      const std::size_t block = from >> shift_;
      const std::uint64_t to = std::min(end, (block + 1) << shift_);
      visit(block, rdma::Extent{{from}, to - from});
      from = to;
    }
  }

  /// Whether `extent` overlaps any block in `blocks`. The bitmap may have size 0.
  bool touches(const Bitmap& blocks, rdma::Extent extent) const;

  /// All the memory that the node has handed out for records so far.
  rdma::Extent ask_for_heap() const;

  /// The memory into which the heap can still grow.
  rdma::Extent ask_for_unallocated() const;

  /// The named areas that lie inside the heap.
  std::vector<rdma::Extent> ask_for_inner_areas() const;

  /// About how many bytes the open blocks have free.
  std::uint64_t listed_bytes(std::span<const Summary> summaries) const;

  // The reserve is `reserve_of` plus space for one more copy of the node's largest record, so that
  // a full node can still rewrite any record. Stores that evict add nothing, because they free that
  // space on demand. Records larger than an eighth of the node do not count.

  void set_evicting(bool evicts) { evicts_ = evicts; }

  /// The bytes that must stay free once a chunk of this class is in use.
  std::uint64_t ask_for_reserve(SizeClass size_class) const;
  void raise_reserve_for(SizeClass size_class) const;

  /// What a record in a chunk of this class adds to the reserve, if it is the largest.
  std::uint64_t reserve_added_by(SizeClass size_class) const;

  /// The open blocks that must stay free so that the largest record fits in one piece. Empty if the
  /// node's unallocated memory is enough.
  Run ask_for_spared_run(std::span<const Summary> summaries) const {
    return spared_run(summaries, ask_for_shortfall(SizeClass{1}));
  }

  /// The bytes that `Reserve::kKeep` leaves free besides the reserve, in unallocated memory or in
  /// wholly free blocks. A small node has none, since collecting it takes only milliseconds.
  std::uint64_t headroom() const { return headroom_; }

  /// Whether less than `headroom()` is free in that form.
  bool lacks_headroom() const;

  /// Whether `take` would find a gap of this class.
  bool has_room_for(SizeClass size_class, Reserve reserve) const;

  std::vector<Summary> read_summaries() const;
  Bitmap read_map(std::size_t block) const;

  /// The blocks that the latest collection has condemned.
  Bitmap read_condemned();

  // Only the collector calls these.
  void condemn(const Bitmap& blocks) const;
  void open(std::size_t block, const Bitmap& used) const;

  /// Lets the node give back to the kernel the open blocks that are wholly free.
  void release_empty();

  /// Finds consecutive open blocks, none of them `barred`, that together contain a gap of this
  /// class. The search starts at block `from` and wraps around. The result is empty if there are
  /// none.
  Run find_run(std::span<const Summary> summaries, SizeClass size_class, const Bitmap& barred,
               std::size_t from) const;

  /// Closes some blocks whose summaries show a gap of this class, and passes their gaps to `keep`.
  /// Returns false if there are no such blocks. `collection` is `GlobalState::collection`; when it
  /// changes, the summaries are read again. Only one fiber may call this at a time, under a `Pin`.
  bool take(SizeClass size_class, const Bitmap& barred, std::uint64_t collection, Reserve reserve,
            FunctionRef<void(rdma::Extent)> keep);

  /// Makes the next `take` read the summaries again.
  void forget() { known_as_of_ = 0; }

 private:
  /// The parts of the reserve and of the headroom that the node's unallocated memory does not
  /// cover, and that must therefore stay free in open blocks.
  struct Shortfall {
    std::uint64_t bytes = 0;
    std::uint64_t in_one_piece = 0;
    std::uint64_t largest_record = 0;  ///< The root's word, from which the others were computed.
    std::size_t headroom_blocks = 0;
  };

  rdma::RemoteAddress summary_of(std::size_t block) const {
    return summaries_ + block * sizeof(Summary);
  }
  rdma::RemoteAddress map_of(std::size_t block) const { return maps_ + block * (units() / 8); }
  bool try_to_close(std::size_t block, Summary seen);

  Shortfall ask_for_shortfall(SizeClass size_class) const;

  bool is_wholly_free(Summary summary) const { return summary.head == units(); }
  Run spared_run(std::span<const Summary> summaries, Shortfall shortfall) const;

  /// As `find_run`, but the remaining open blocks must still cover the shortfall.
  Run find_run_beyond_reserve(std::span<const Summary> summaries, SizeClass size_class,
                              const Bitmap& barred, std::size_t from, Shortfall shortfall,
                              Reserve reserve) const;

  rdma::Connection& connection_;
  const Root& root_;
  bool evicts_ = false;
  unsigned shift_;
  std::size_t count_;
  std::uint64_t headroom_;
  rdma::RemoteAddress summaries_;
  rdma::RemoteAddress maps_;
  rdma::RemoteAddress condemned_;
  rdma::Buffer condemned_buffer_;

  std::vector<Summary> known_;
  std::uint64_t known_as_of_ = 0;
  Shortfall shortfall_;
  std::size_t next_ = 0;
};

}  // namespace pippin::kv
