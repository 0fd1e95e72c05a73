#include "kv/heap/blocks.h"

#include "base/mapping.h"
#include "rdma/batch.h"

namespace pippin::kv {
namespace {

static_assert(sizeof(Blocks::Summary) == sizeof(std::uint64_t));

/// Aims for about four thousand blocks, but a block is no larger than a summary's fields can count.
unsigned block_shift_for(std::uint64_t region_size) {
  const std::uint64_t size = std::clamp(std::bit_floor(region_size / 4096), 4 * kKiB, 16 * kMiB);
  return static_cast<unsigned>(std::countr_zero(size));
}

std::uint64_t headroom_for(std::uint64_t region_size) {
  return region_size >= 32 * kMiB ? region_size / 32 : 0;
}

void read_through(rdma::Buffer& buffer, rdma::Connection& connection, rdma::RemoteAddress from,
                  MutableBytes into) {
  const MutableBytes copy = buffer.prepare(into.size());
  rdma::read(connection, from, copy);
  std::ranges::copy(copy, into.begin());
}

Bytes staged_in(rdma::Buffer& buffer, Bytes bytes) {
  const MutableBytes copy = buffer.prepare(bytes.size());
  std::ranges::copy(bytes, copy.begin());
  return copy;
}

}  // namespace

Blocks::Blocks(rdma::Connection& connection, const Root& root)
    : connection_{connection},
      root_{root},
      shift_{block_shift_for(connection.membership().region_size)},
      count_{divide_up(connection.membership().region_size, size())},
      headroom_{headroom_for(connection.membership().region_size)},
      condemned_buffer_{connection.buffers()} {
  const std::size_t set_size = Bitmap{count_}.bytes().size();
  summaries_ =
      open_area(connection, "kv/blocks", count_ * (sizeof(Summary) + units() / 8) + set_size).start;
  maps_ = summary_of(count_);
  condemned_ = map_of(count_);
  // Allocate now, because later there may be no memory left to register.
  condemned_buffer_.prepare(set_size);
}

bool Blocks::touches(const Bitmap& blocks, rdma::Extent extent) const {
  if (blocks.size() == 0) return false;
  bool found = false;
  for_each_piece(extent, [&](std::size_t block, rdma::Extent) { found |= blocks.test(block); });
  return found;
}

rdma::Extent Blocks::ask_for_unallocated() const {
  return connection_.ask({.kind = rdma::NodeRequest::Kind::kAllocate}).extent;
}

rdma::Extent Blocks::ask_for_heap() const {
  return {{rdma::kReservedBytes}, ask_for_unallocated().start.offset - rdma::kReservedBytes};
}

std::vector<Blocks::Summary> Blocks::read_summaries() const {
  std::vector<Summary> summaries(count_);
  rdma::Buffer buffer{connection_.buffers()};
  read_through(buffer, connection_, summaries_, std::as_writable_bytes(std::span{summaries}));
  return summaries;
}

Bitmap Blocks::read_map(std::size_t block) const {
  Bitmap used{units()};
  rdma::Buffer buffer{connection_.buffers()};
  read_through(buffer, connection_, map_of(block), used.bytes());
  return used;
}

Bitmap Blocks::read_condemned() {
  Bitmap blocks{count_};
  read_through(condemned_buffer_, connection_, condemned_, blocks.bytes());
  return blocks;
}

void Blocks::condemn(const Bitmap& blocks) const {
  const std::uint64_t closed = 0;
  rdma::Buffer buffer{connection_.buffers()};
  rdma::Batch batch{connection_};
  batch.write(condemned_, staged_in(buffer, blocks.bytes()));
  for (std::size_t block = 0; block < count_; ++block) {
    if (blocks.test(block)) batch.write(summary_of(block), bytes_of(closed));
  }
  batch.wait_until_visible();
}

void Blocks::open(std::size_t block, const Bitmap& used) const {
  std::size_t free = 0;
  std::size_t largest = 0;
  Summary summary;
  used.for_each_gap([&](std::size_t first, std::size_t end) {
    free += end - first;
    largest = std::max(largest, end - first);
    if (first == 0) summary.head = end;
    if (end == units()) summary.tail = end - first;
  });
  if (free == 0) return;
  summary.largest = SizeClass::within(largest * SizeClass::kUnit).index();
  summary.share = divide_up(free * Summary::kWhole, units());

  const auto word = std::bit_cast<std::uint64_t>(summary);
  std::uint64_t found = 0;
  rdma::Buffer buffer{connection_.buffers()};
  rdma::Batch batch{connection_};
  batch.write(map_of(block), staged_in(buffer, used.bytes()));
  batch.compare_and_swap(summary_of(block), 0, word, found);
  batch.wait();
}

Blocks::Run Blocks::find_run(std::span<const Summary> summaries, SizeClass size_class,
                             const Bitmap& barred, std::size_t from) const {
  const auto at = [&](std::size_t block) {
    const bool counts = block < summaries.size() && (barred.size() == 0 || !barred.test(block));
    return counts ? summaries[block] : Summary{};
  };
  const std::size_t needed = size_class.bytes() / SizeClass::kUnit;
  for (std::size_t step = 0; step < summaries.size(); ++step) {
    const std::size_t first = (from + step) % summaries.size();
    if (!at(first).is_open()) continue;
    if (at(first).largest >= size_class.index()) return {first, first + 1};

    std::size_t length = at(first).tail;
    for (std::size_t next = first + 1; length != 0; ++next) {
      length += at(next).head;
      if (length >= needed) return {first, next + 1};
      if (at(next).head != units()) break;
    }
  }
  return {};
}

std::vector<rdma::Extent> Blocks::ask_for_inner_areas() const {
  const rdma::Extent heap = ask_for_heap();
  std::vector<rdma::Extent> inner;
  for (const Area& area : list_areas(connection_, heap.start + heap.size))
    inner.push_back(area.extent);
  return inner;
}

std::uint64_t Blocks::listed_bytes(std::span<const Summary> summaries) const {
  std::uint64_t bytes = 0;
  for (const Summary summary : summaries) bytes += free_in(summary);
  return bytes;
}

std::uint64_t Blocks::reserve_added_by(SizeClass size_class) const {
  const std::uint64_t size = size_class.bytes();
  return size > reserve_of(connection_) / 2 && size <= connection_.membership().region_size / 8
             ? size
             : 0;
}

std::uint64_t Blocks::ask_for_reserve(SizeClass size_class) const {
  return reserve_of(connection_) + std::max(rdma::read_word(connection_, root_.largest_record()),
                                            evicts_ ? 0 : reserve_added_by(size_class));
}

void Blocks::raise_reserve_for(SizeClass size_class) const {
  if (!evicts_) raise_word(connection_, root_.largest_record(), reserve_added_by(size_class));
}

Blocks::Shortfall Blocks::ask_for_shortfall(SizeClass size_class) const {
  const std::uint64_t untouched = ask_for_unallocated().size;
  const std::uint64_t reserve = ask_for_reserve(size_class);
  const std::uint64_t largest = rdma::read_word(connection_, root_.largest_record());
  const std::uint64_t beyond_reserve = untouched - std::min(reserve, untouched);
  return {reserve - std::min(untouched, reserve), untouched < largest ? largest : 0, largest,
          (headroom_ - std::min(beyond_reserve, headroom_)) / size()};
}

bool Blocks::lacks_headroom() const {
  const std::size_t needed = ask_for_shortfall(SizeClass{1}).headroom_blocks;
  const auto is_whole = [this](Summary each) { return is_wholly_free(each); };
  return needed != 0 && std::cmp_less(std::ranges::count_if(read_summaries(), is_whole), needed);
}

// Every client searches from block 0, so that they all keep the same run of blocks free.
Blocks::Run Blocks::spared_run(std::span<const Summary> summaries, Shortfall shortfall) const {
  if (shortfall.in_one_piece == 0) return {};
  return find_run(summaries, SizeClass::at_least(shortfall.in_one_piece), {}, 0);
}

Blocks::Run Blocks::find_run_beyond_reserve(std::span<const Summary> summaries,
                                            SizeClass size_class, const Bitmap& barred,
                                            std::size_t from, Shortfall shortfall,
                                            Reserve reserve) const {
  // Allow for one extra block, because a client takes all the gaps of the blocks at both ends of
  // its run, and not only the gap that it needs.
  if (reserve != Reserve::kUse && shortfall.bytes != 0 &&
      listed_bytes(summaries) < shortfall.bytes + size_class.bytes() + size())
    return {};
  const Run spared = spared_run(summaries, shortfall);
  std::size_t to_keep = reserve == Reserve::kKeep ? shortfall.headroom_blocks : 0;
  if (!spared && to_keep == 0) return find_run(summaries, size_class, barred, from);

  Bitmap others = barred.size() != 0 ? barred : Bitmap{count_};
  others.set(spared.first, spared.end);
  // Every client counts from the last block, so that they all keep the same headroom.
  for (std::size_t block = count_; block-- != 0 && to_keep != 0;) {
    if (!is_wholly_free(summaries[block]) || others.test(block)) continue;
    others.set(block, block + 1);
    --to_keep;
  }
  const Run run = find_run(summaries, size_class, others, from);
  return run || reserve != Reserve::kUse ? run : find_run(summaries, size_class, barred, from);
}

bool Blocks::has_room_for(SizeClass size_class, Reserve reserve) const {
  return static_cast<bool>(find_run_beyond_reserve(read_summaries(), size_class, {}, 0,
                                                   ask_for_shortfall(size_class), reserve));
}

bool Blocks::try_to_close(std::size_t block, Summary seen) {
  const auto expected = std::bit_cast<std::uint64_t>(seen);
  return rdma::compare_and_swap(connection_, summary_of(block), expected, 0) == expected;
}

void Blocks::release_empty() {
  const std::vector<Summary> summaries = read_summaries();
  const std::size_t per_step = std::max<std::size_t>(kHugePage / size(), 1);
  for (std::size_t first = 0; first + per_step <= count_; first += per_step) {
    const auto step = std::span{summaries}.subspan(first, per_step);
    if (!std::ranges::all_of(step, [this](Summary each) { return is_wholly_free(each); })) continue;
    std::size_t closed = 0;
    while (closed != per_step && try_to_close(first + closed, step[closed])) ++closed;
    connection_.ask({.kind = rdma::NodeRequest::Kind::kRelease,
                     .size = closed * size(),
                     .offset = start_of(first).offset});
    std::vector<std::uint64_t> found(closed);
    rdma::Batch batch{connection_};
    for (std::size_t i = 0; i < closed; ++i)
      batch.compare_and_swap(summary_of(first + i), 0, std::bit_cast<std::uint64_t>(step[i]),
                             found[i]);
    batch.wait();
  }
}

bool Blocks::take(SizeClass size_class, const Bitmap& barred, std::uint64_t collection,
                  Reserve reserve, FunctionRef<void(rdma::Extent)> keep) {
  // Any core may have raised the reserve since the shortfall was computed.
  const bool is_fresh =
      known_as_of_ != collection || reserve_added_by(size_class) != 0 ||
      rdma::read_word(connection_, root_.largest_record()) != shortfall_.largest_record;
  if (is_fresh) {
    known_ = read_summaries();
    shortfall_ = ask_for_shortfall(size_class);
    known_as_of_ = collection;
    // Start at a random block, so that cores do not compete for the same blocks.
    next_ = connection_.core().random().below(count_);
  }
  const auto search = [&] {
    return find_run_beyond_reserve(known_, size_class, barred, next_, shortfall_, reserve);
  };
  Run run = search();
  if (run && !is_fresh && reserve != Reserve::kUse &&
      (shortfall_.bytes != 0 || shortfall_.headroom_blocks != 0)) {
    // The cached summaries may be stale: other cores may have taken everything but the reserve.
    known_ = read_summaries();
    run = search();
  }
  if (!run) return false;

  next_ = run.first;

  rdma::Extent gap;
  for (std::size_t block = run.first; block != run.end; ++block) {
    if (!try_to_close(block, std::exchange(known_[block], {}))) {
      known_as_of_ = 0;
      break;
    }
    read_map(block).for_each_gap([&](std::size_t first, std::size_t end) {
      const rdma::RemoteAddress start = start_of(block) + first * SizeClass::kUnit;
      if (gap.start + gap.size != start) keep(std::exchange(gap, {start, 0}));
      gap.size += (end - first) * SizeClass::kUnit;
    });
  }
  keep(gap);
  return true;
}

}  // namespace pippin::kv
