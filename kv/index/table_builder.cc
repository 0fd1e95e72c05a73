#include "kv/index/table_builder.h"

#include "base/scope_guard.h"
#include "runtime/backoff.h"

namespace pippin::kv {

/// Freezes a table, and keeps a local copy of it. Use under a `Pin` under which the directory named
/// the table; otherwise the table's records may have been freed.
class TableBuilder::Frozen {
 public:
  Frozen(Context& context, Table table)
      : context_{context}, table_{table}, buffer_{context.connection.buffers()} {
    if (!table) return;
    const MutableBytes copy = buffer_.prepare(table.size());
    rdma::read(context.connection, table.start(), copy);
    words_ = words_in(copy);
    freeze(context.connection, table.start(), words_);
    for (SlotWord& word : words_) {
      // Drop tentative slots: once frozen, they can never be confirmed.
      word = word.has_key() ? word.as_reused(false) : SlotWord{};
    }
  }

  Bytes bytes() const { return std::as_bytes(words_); }

  /// Calls `visit(position, word, hash)` for each key.
  template <class Visit>
  void for_each_key(Visit visit) const {
    constexpr std::size_t kAtOnce = 128;
    const sched::PriorityBoost priority_boost{context_.connection.scheduler()};
    RecordCopies records{context_.connection};
    std::vector<SlotSnapshot> some;
    for (std::size_t next = 0; next < words_.size(); some.clear()) {
      for (; next < words_.size() && some.size() < kAtOnce; ++next) {
        if (words_[next] != SlotWord{}) some.push_back({{next}, words_[next]});
      }
      records.fetch_heads(some);
      for (std::size_t i = 0; i < some.size(); ++i) {
        visit(some[i].slot.offset, some[i].word,
              hash_of(records[i].key(), context_.store.hash_seed));
      }
    }
  }

  /// The position of a slot in a table of twice the size: the same offset, in one of the two groups
  /// that replace its group.
  std::size_t doubled(std::size_t position, std::uint64_t hash) const {
    const std::size_t group = position / Table::kGroupSlots;
    const std::size_t half = table_.groups_per_half();
    const std::size_t odd = Table::group_of(hash, group >= half, 2 * half) % 2;
    return (2 * group + odd) * Table::kGroupSlots + position % Table::kGroupSlots;
  }

 private:
  Context& context_;
  Table table_;
  rdma::Buffer buffer_;
  std::span<SlotWord> words_;
};

namespace {

constexpr std::uint64_t kSmallRegion = 2 * kMiB;

/// The local image of a new table.
class TableImage {
 public:
  TableImage(rdma::Connection& connection, Chunk chunk)
      : table_{chunk},
        buffer_{connection.buffers()},
        words_{words_in(buffer_.prepare(table_.size()))} {
    std::ranges::fill(words_, SlotWord{});
  }

  void add(std::size_t position, SlotWord word, std::uint64_t hash) {
    words_[position] = word;
    const std::size_t home = (Home{hash}.in(table_).offset - table_.start().offset) / sizeof word;
    if (position - home >= kBucketSlots &&
        position / Table::kGroupSlots == home / Table::kGroupSlots)
      away_.emplace_back(position, home);
  }

  /// Moves the keys home for which there is now room. A key never leaves its group, since a walk
  /// could then miss it.
  Bytes finish() {
    for (const auto& [position, home] : away_) {
      const std::span<SlotWord> bucket = words_.subspan(home, kBucketSlots);
      const auto empty = std::ranges::find(bucket, SlotWord{});
      if (empty != bucket.end()) std::swap(*empty, words_[position]);
    }
    return std::as_bytes(words_);
  }

 private:
  static constexpr std::size_t kBucketSlots = sizeof(Bucket) / sizeof(SlotWord);

  Table table_;
  rdma::Buffer buffer_;
  std::span<SlotWord> words_;
  std::vector<std::pair<std::size_t, std::size_t>> away_;
};

}  // namespace

std::size_t TableBuilder::smallest_size(std::uint64_t region_size) {
  return region_size <= kSmallRegion ? 512 : 8 * kKiB;
}

// The largest table size is a trade-off. Larger tables would keep writers waiting longer while they
// are replaced, and smaller ones would make the directory too big for the CPU cache.
TableBuilder::TableBuilder(Context& context, TableDirectory& directory)
    : context_{context}, directory_{directory} {
  const std::uint64_t region = context.connection.membership().region_size;
  smallest_ = smallest_size(region);
  largest_ = region <= kSmallRegion
                 ? 2 * smallest_
                 : std::clamp(std::bit_floor(region / 1024), smallest_, 128 * kKiB);
}

void TableBuilder::grow(Reading seen, bool is_frozen) {
  const auto begun = std::ranges::find(under_way_, seen.place, &Growth::place);
  if (begun != under_way_.end()) return void((*begun)->waiting.wait());
  Growth growth{seen.place, sched::WaitList{context_.connection.scheduler()}};
  under_way_.push_back(&growth);
  const ScopeGuard end{[&] {
    std::erase(under_way_, &growth);
    growth.waiting.dismiss_all();
  }};

  const bool is_helper = is_frozen || seems_to_be_freezing(seen);
  if (is_helper && await_other_client(seen)) return;
  const std::size_t size = seen.entry.chunk().size();
  size < largest_ ? enlarge(seen, std::max(2 * size, smallest_), is_helper)
                  : split(seen, is_helper);
}

/// Elects one builder among clients that begin together: the client that freezes the first slot.
bool TableBuilder::is_first_to_freeze(Table table) {
  if (!table) return true;
  for (;;) {
    const SlotWord word{rdma::read_word(context_.connection, table.start())};
    if (word.is_frozen()) return false;
    if (try_swap(context_.connection, {table.start(), word}, word.frozen())) return true;
  }
}

/// Only a hint: without a `Pin`, the table's memory may have been reused.
bool TableBuilder::seems_to_be_freezing(Reading seen) {
  return seen.entry.chunk() &&
         SlotWord{rdma::read_word(context_.connection, seen.entry.table().start())}.is_frozen();
}

/// Waits for another client to replace the table, and returns whether it did. Helping a client that
/// is still working only slows it down, so the wait is longer than the work should take. Its length
/// is random, so that the waiters do not all start to help at once.
bool TableBuilder::await_other_client(Reading seen) {
  constexpr unsigned kMostDoublings = 8;  // A poll then takes about 0.25 ms.
  constexpr std::uint64_t kFewestLooks = 32;
  const std::uint64_t more = seen.entry.chunk().size() / kKiB + 1;
  const std::uint64_t timeout =
      kFewestLooks + more + context_.connection.core().random().below(more);
  for (unsigned looks = 1; looks <= timeout; ++looks) {
    runtime::back_off(context_.connection.core(), looks, kMostDoublings);
    if (!is_current(seen)) return true;
  }
  ++context_.counters.growths_helped;
  return false;
}

// Allocate before freezing. No key can be erased from a frozen table until the table is replaced,
// so freezing without the memory would block the erases that could free some.
void TableBuilder::enlarge(Reading seen, std::size_t size, bool is_helper) {
  Reservation room{context_.heap};
  room.allocate(SizeClass::at_least(size), is_helper ? Reserve::kUse : Reserve::kKeep);
  const Pin pin{context_.heap.reclaimer()};
  if (!is_current(seen) || !room.is_valid()) return;
  if (!is_helper && !is_first_to_freeze(seen.entry.table())) return;

  const Frozen old{context_, seen.entry.table()};
  TableImage image{context_.connection, room.chunk()};
  old.for_each_key([&](std::size_t position, SlotWord word, std::uint64_t hash) {
    image.add(old.doubled(position, hash), word, hash);
  });
  if (!publish(seen.place, seen.entry, room, image.finish()) || !seen.entry.chunk()) return;
  context_.heap.reclaimer().retire_part(seen.entry.chunk());
  ++context_.counters.growths;
}

void TableBuilder::add_level(unsigned depth) {
  if (depth > TableDirectory::kMaxDepth) {
    fail(Errc::kFull, "the hash index has its limit of {} tables; use several stores",
         1U << TableDirectory::kMaxDepth);
  }
  while (!directory_.has_level(depth)) {
    Reservation room{context_.heap};
    room.allocate(TableDirectory::class_of_level(depth));
    const Pin pin{context_.heap.reclaimer()};
    if (room.is_valid()) directory_.add_level(depth, room);
  }
}

void TableBuilder::split(Reading seen, bool is_helper) {
  const auto [place, entry] = seen;
  add_level(place.depth + 1);
  std::array<Reservation, 2> rooms{Reservation{context_.heap}, Reservation{context_.heap}};
  const SizeClass size_class = entry.chunk().size_class();
  if (!rooms[0].obtain(size_class) || !rooms[1].obtain(size_class)) {
    // Allocate both halves as one chunk. A garbage collection triggered by a second allocation
    // would free the first.
    rooms[0].allocate(SizeClass::at_least(2 * size_class.bytes()),
                      is_helper ? Reserve::kUse : Reserve::kKeep);
    rooms[0].share_with(rooms[1]);
  }
  const Pin pin{context_.heap.reclaimer()};
  if (!rooms[0].is_valid() || !rooms[1].is_valid()) return;

  // Mark the entry as splitting, so that `copy` can no longer replace the table. A copy would
  // accept new writes, and leave the two halves out of date.
  const Entry splitting = entry.splitting();
  const rdma::RemoteAddress address = directory_.address_of(place);
  const Entry found{
      rdma::compare_and_swap(context_.connection, address, entry.chunk().bits(), splitting.bits())};
  if (found.chunk() != entry.chunk()) return;
  if (!is_helper && !is_first_to_freeze(entry.table())) return;

  const Frozen old{context_, entry.table()};
  std::array images{TableImage{context_.connection, entry.chunk()},
                    TableImage{context_.connection, entry.chunk()}};
  old.for_each_key([&](std::size_t position, SlotWord word, std::uint64_t hash) {
    images[TableDirectory::suffix_of(hash) >> place.depth & 1].add(position, word, hash);
  });
  publish(place.child(false), {}, rooms[0], images[0].finish());
  publish(place.child(true), {}, rooms[1], images[1].finish());
  if (rdma::compare_and_swap(context_.connection, address, splitting.bits(),
                             Entry::split().bits()) == splitting.bits()) {
    context_.heap.reclaimer().retire_part(entry.chunk());
    ++context_.counters.growths;
  }
}

bool TableBuilder::copy(Chunk table, std::uint32_t suffix) {
  const Reading seen = directory_.read(suffix);
  Reservation room{context_.heap};
  if (seen.entry != Entry{table} || !room.obtain(table.size_class(), Reserve::kUseHeadroom))
    return false;
  const Frozen old{context_, seen.entry.table()};
  if (!publish(seen.place, seen.entry, room, old.bytes())) return false;
  context_.heap.reclaimer().retire_part(table);
  return true;
}

bool TableBuilder::publish(TableDirectory::Place place, Entry expected, Reservation& room,
                           Bytes image) {
  const rdma::RemoteAddress address = directory_.address_of(place);
  std::uint64_t found = 0;
  rdma::Batch batch{context_.connection};
  batch.write(Table{room.chunk()}.start(), image);
  batch.compare_and_swap(address, expected.bits(), room.chunk().bits(), found);
  batch.wait();
  if (found == expected.bits()) room.release();
  return found == expected.bits();
}

}  // namespace pippin::kv
