#include "kv/gc/collector.h"

#include <numeric>

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kKeysPerStep = 4096;

}  // namespace

/// A lock on the memory node that lets only one client collect at a time.
class Collector::CollectorLock {
 public:
  /// Takes the lock, unless a live client holds it. `is_ours` tells which happened.
  explicit CollectorLock(Collector& collector)
      : connection_{collector.connection_},
        heap_{collector.heap_},
        own_{std::bit_cast<std::uint32_t>(connection_.membership().client)},
        taken_at_{heap_.root().clock().now_ms()} {
    for (std::uint64_t expected = 0;;) {
      const std::uint64_t found = rdma::compare_and_swap(connection_, word(), expected, own_);
      if (found == expected) return;
      holder_ = found != 0 ? process_of(found) : std::nullopt;
      if (holder_) return;
      expected = found;
    }
  }
  CollectorLock(const CollectorLock&) = delete;
  CollectorLock& operator=(const CollectorLock&) = delete;

  ~CollectorLock() {
    if (!is_ours()) return;
    try {
      end_collection();
      // Delay the next background collection, so that collections for which no writer is waiting
      // take at most an eighth of the time.
      const std::uint64_t now = heap_.root().clock().now_ms();
      const std::uint64_t next = now + 7 * (now - std::min(taken_at_, now));
      std::uint64_t found = 0;
      rdma::Batch batch{connection_};
      batch.write(heap_.root().next_collection(), bytes_of(next));
      batch.compare_and_swap(word(), own_, 0, found);
      batch.wait();
    } catch (const Error&) {
      // The connection is lost. The next collector will find this client dead, and take the lock.
    }
  }

  bool is_ours() const { return !holder_; }

  /// Ends the collection that is under way, if any. It is either this client's, or was left by a
  /// collector that has died. The counter is odd during a collection.
  void end_collection() const {
    const std::uint64_t count = rdma::read_word(connection_, heap_.root().collection());
    if (count % 2 != 0) rdma::fetch_and_add(connection_, heap_.root().collection(), 1);
  }

  /// Parks until the holder has ended a collection, or has gone.
  void await_holder() const {
    const auto ended = [this] {
      return rdma::read_word(connection_, heap_.root().collection()) / 2;
    };
    for (const std::uint64_t before = ended(); ended() == before;) {
      const std::uint64_t holder = rdma::read_word(connection_, word());
      if (holder == 0 || !process_of(holder)) break;
      connection_.scheduler().pause(1ms);
      heap_.reclaimer().await_grace();  // Detects a stalled holder, and names it in the error.
    }
    heap_.reclaimer().await_grace();
  }

 private:
  rdma::RemoteAddress word() const { return heap_.root().collector(); }
  std::optional<std::string> process_of(std::uint64_t holder) const {
    return find_client(connection_,
                       std::bit_cast<rdma::ClientId>(static_cast<std::uint32_t>(holder)));
  }

  rdma::Connection& connection_;
  Heap& heap_;
  sched::PriorityBoost boost_{connection_.scheduler()};
  Reclaimer::KeepAwake keep_awake_{heap_.reclaimer()};
  std::uint64_t own_;
  std::uint64_t taken_at_;
  std::optional<std::string> holder_;
};

bool Collector::collect(SizeClass wanted, bool is_urgent, Reserve reserve) {
  reserve_ = reserve;
  constexpr int kMostCompactions = 4;
  const CollectorLock lock{*this};
  if (!lock.is_ours()) {
    if (is_urgent) lock.await_holder();
    return true;
  }
  lock.end_collection();
  // Another client has just freed enough.
  if (is_urgent && blocks_.has_room_for(wanted, reserve)) {
    heap_.reclaimer().await_grace();
    return true;
  }

  const std::uint64_t size = wanted.bytes();
  HeapUsage usage = measure_usage();
  if (usage.free < size) return false;
  // Sweeping blocks with little to gain takes away the few free chunks that other clients hold
  // there. That is worthwhile only if a writer waits, and the node is nearly full or the wanted
  // chunk is large.
  const bool is_tight =
      is_urgent && (usage.free < usage.heap.size / 4 || size > blocks_.size() / 8);
  const Yield yield = run(usage, choose_to_sweep(usage, is_tight ? 1 : blocks_.size() / 8),
                          /*compacts=*/false, size);
  bool is_splintered = size <= blocks_.size() / 8 && yield.free > usage.heap.size / 16 &&
                       yield.fitting < yield.free / 2;
  Bitmap condemned{blocks_.count()};
  const std::uint64_t headroom = reserve == Reserve::kKeep ? blocks_.headroom() : 0;
  const auto lacks_room = [&] {
    return (is_urgent && !blocks_.has_room_for(wanted, reserve)) ||
           (usage.free >= headroom && headroom != 0 && blocks_.lacks_headroom());
  };
  for (int i = 0; i < kMostCompactions && (is_splintered || lacks_room()); ++i) {
    usage = measure_usage();
    // Do not pick the same blocks again: the chunks that the previous round left in them found no
    // gap of their size. The gaps around those chunks can take chunks from other blocks.
    for (std::size_t index = 0; index < usage.blocks.size(); ++index) {
      HeapUsage::Block& block = usage.blocks[index];
      block.is_immovable |= condemned.test(index) && block.used != 0;
    }
    const std::uint64_t moved_before = counters_.bytes_moved;
    condemned = choose_to_empty(usage, std::max(size, std::min(2 * headroom, usage.free / 2)));
    // Writers are living on the blocks that are already empty.
    for (std::size_t index = 0; headroom != 0 && index < usage.blocks.size(); ++index) {
      if (usage.blocks[index].listed == blocks_.size()) condemned.clear(index);
    }
    run(usage, condemned, /*compacts=*/true, size);
    if (counters_.bytes_moved == moved_before) break;
    is_splintered = false;
  }
  if (is_urgent) return blocks_.has_room_for(wanted, reserve);
  // If the heap is mostly free, pack it first. Otherwise the scattered live chunks would keep
  // nearly every huge page from being released.
  if (usage.free > usage.heap.size / 4 * 3) pack();
  blocks_.release_empty();
  return true;
}

void Collector::compact() {
  for (;;) {
    const CollectorLock lock{*this};
    if (!lock.is_ours()) {
      lock.await_holder();
      continue;
    }
    lock.end_collection();
    const HeapUsage usage = measure_usage();
    run(usage, choose_to_sweep(usage, 1), /*compacts=*/false, 0);
    pack();
    blocks_.release_empty();
    return;
  }
}

void Collector::pack() {
  const HeapUsage usage = measure_usage();
  run(usage, choose_to_empty(usage, 0), /*compacts=*/true, 0);
}

Collector::HeapUsage Collector::measure_usage() const {
  HeapUsage usage{blocks_.ask_for_heap(), std::vector<HeapUsage::Block>(blocks_.count())};
  blocks_.for_each_piece(usage.heap, [&](std::size_t block, rdma::Extent piece) {
    usage.blocks[block].size = piece.size;
  });
  const auto count_extent = [&](rdma::Extent extent, bool is_movable) {
    blocks_.for_each_piece(extent, [&](std::size_t block, rdma::Extent piece) {
      HeapUsage::Block& counted = usage.blocks.at(block);
      counted.used += piece.size;
      counted.largest = std::max<std::uint64_t>(counted.largest, extent.size);
      counted.is_immovable |= !is_movable;
    });
  };
  const auto count = [&](Chunk chunk, bool is_movable) {
    count_extent(chunk.extent(), is_movable);
  };
  for (const rdma::Extent area : blocks_.ask_for_inner_areas()) count_extent(area, false);
  const rdma::RemoteAddress largest_at = heap_.root().largest_record();
  const std::uint64_t largest_before = rdma::read_word(connection_, largest_at);
  std::uint64_t largest = 0;
  walker_.walk(kKeysPerStep, [&](const IndexWalker::Step& step) {
    const auto count_record = [&](Chunk chunk, bool is_movable) {
      if (!step.store.evicts)
        largest = std::max(largest, blocks_.reserve_added_by(chunk.size_class()));
      count(chunk, is_movable);
    };
    for (const auto& [slot, word] : step.walked.slots) {
      count_record(word.chunk(), !word.is_intent());
      if (word.is_intent())
        walker_.follow_intent(word, [&](Chunk chunk) { count_record(chunk, false); });
    }
    for (const IndexPart& part : step.walked.parts) count(part.chunk, part.is_movable);
  });
  if (largest != largest_before)
    rdma::compare_and_swap(connection_, largest_at, largest_before, largest);
  const std::vector<Blocks::Summary> summaries = blocks_.read_summaries();
  for (std::size_t block = 0; block < summaries.size(); ++block) {
    usage.blocks[block].listed = blocks_.free_in(summaries[block]);
    usage.free += usage.blocks[block].free();
  }
  // Leave alone the run of blocks that keeps contiguous space for the largest record. While a
  // collection had some of them closed, other clients would not know to spare the rest of the run.
  const Blocks::Run spared = blocks_.ask_for_spared_run(summaries);
  for (std::size_t index = spared.first; index != spared.end; ++index) {
    HeapUsage::Block& block = usage.blocks[index];
    block.listed = block.free();
    block.is_immovable = true;
  }
  return usage;
}

/// Chooses the blocks that have at least `least` bytes that are free but not yet listed as free.
Bitmap Collector::choose_to_sweep(const HeapUsage& usage, std::uint64_t least) const {
  Bitmap chosen{blocks_.count()};
  for (std::size_t index = 0; index < usage.blocks.size(); ++index) {
    const HeapUsage::Block& block = usage.blocks[index];
    if (block.free() >= block.listed + least) chosen.set(index, index + 1);
  }
  return chosen;
}

/// Chooses the blocks to compact. It takes the emptiest run of adjacent blocks that would hold
/// `wanted` bytes. It then adds other blocks, emptiest first, as long as the data to move would
/// fill at most half of the free space in the remaining blocks.
Bitmap Collector::choose_to_empty(const HeapUsage& usage, std::uint64_t wanted) const {
  Bitmap chosen{blocks_.count()};
  std::uint64_t to_move = 0;
  std::uint64_t room = usage.free;
  const auto choose = [&](std::size_t index) {
    chosen.set(index, index + 1);
    to_move += usage.blocks[index].used;
    room -= usage.blocks[index].free();
  };

  const auto cost_of = [&](std::size_t index) {
    const HeapUsage::Block& block = usage.blocks[index];
    return block.is_immovable || block.size != blocks_.size() ? usage.heap.size : block.used;
  };
  // Avoid blocks with a chunk of the wanted size or larger: moving that chunk would need the very
  // gap that is missing.
  const auto cost_in_row = [&](std::size_t index) {
    return cost_of(index) + (usage.blocks[index].largest >= wanted ? usage.heap.size : 0);
  };
  const std::size_t length = std::min(divide_up(wanted, blocks_.size()), blocks_.count());
  std::uint64_t cost = 0;
  std::uint64_t least_cost = UINT64_MAX;
  std::size_t best_end = length;
  for (std::size_t end = 1; end <= blocks_.count() && length != 0; ++end) {
    cost += cost_in_row(end - 1) - (end > length ? cost_in_row(end - 1 - length) : 0);
    if (end >= length && cost < least_cost) std::tie(least_cost, best_end) = std::pair{cost, end};
  }
  for (std::size_t index = best_end - length; index < best_end; ++index) choose(index);

  std::vector<std::size_t> order(blocks_.count());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, cost_of);
  for (const std::size_t index : order) {
    const HeapUsage::Block& block = usage.blocks[index];
    if (chosen.test(index) || block.used == 0) continue;
    if (cost_of(index) > blocks_.size() * 3 / 4 || 2 * (to_move + block.used) + block.free() > room)
      break;
    choose(index);
  }
  return chosen;
}

Collector::Yield Collector::run(const HeapUsage& usage, const Bitmap& condemned, bool compacts,
                                std::uint64_t wanted) {
  if (condemned.find(true, 0) == condemned.size()) return {};
  const Root& root = heap_.root();
  blocks_.condemn(condemned);
  rdma::fetch_and_add(connection_, root.collection(), 1);
  heap_.reclaimer().await_grace();

  used_.assign(blocks_.count(), {});
  for (std::size_t block = 0; block < blocks_.count(); ++block) {
    if (condemned.test(block)) used_[block] = Bitmap{blocks_.units()};
  }
  const rdma::RemoteAddress heap_end = usage.heap.start + usage.heap.size;
  mark({{}, usage.heap.start.offset});
  mark({heap_end, blocks_.start_of(blocks_.count()).offset - heap_end.offset});
  for (const rdma::Extent area : blocks_.ask_for_inner_areas())
    mark({area.start, round_up(area.size, SizeClass::kUnit)});
  unmovable_size_ = SIZE_MAX;
  headroom_to_use_ = blocks_.headroom() / 4;
  walker_.walk(kKeysPerStep,
               [&](const IndexWalker::Step& step) { mark_or_move(step, condemned, compacts); });

  // Empty every client's index caches, which may point to index parts that are about to be freed.
  rdma::fetch_and_add(connection_, root.generation(), 1);
  heap_.reclaimer().await_grace();

  Yield yield;
  for (std::size_t block = 0; block < blocks_.count(); ++block) {
    if (!condemned.test(block)) continue;
    used_[block].for_each_gap([&](std::size_t first, std::size_t end) {
      const std::uint64_t size = (end - first) * SizeClass::kUnit;
      heap_.tell_watcher({blocks_.start_of(block) + first * SizeClass::kUnit, size});
      yield.free += size;
      yield.fitting += size >= wanted ? size : 0;
    });
    blocks_.open(block, used_[block]);
  }
  used_.clear();

  // Other clients add to the slack meanwhile, which could undo a WRITE of zero.
  rdma::fetch_and_add(connection_, root.slack(), -rdma::read_word(connection_, root.slack()));
  rdma::fetch_and_add(connection_, root.collection(), 1);
  ++counters_.collections;
  // This core cannot allocate from the opened blocks until its reclaimer has seen the collection
  // end.
  heap_.reclaimer().await_grace();
  return yield;
}

void Collector::mark(rdma::Extent extent) {
  blocks_.for_each_piece(extent, [this](std::size_t block, rdma::Extent piece) {
    if (used_.at(block).size() == 0) return;
    const std::size_t first =
        (piece.start.offset - blocks_.start_of(block).offset) / SizeClass::kUnit;
    used_[block].set(first, first + piece.size / SizeClass::kUnit);
  });
}

void Collector::mark_or_move(const IndexWalker::Step& step, const Bitmap& condemned,
                             bool compacts) {
  constexpr std::uint64_t kMostAtOnce = kMiB;
  std::vector<SlotSnapshot> movers;
  std::uint64_t bytes = 0;
  for (const SlotSnapshot seen : step.walked.slots) {
    const Chunk chunk = seen.word.chunk();
    if (seen.word.is_intent()) {
      walker_.follow_intent(seen.word, [this](Chunk kept) { mark(kept.extent()); });
    } else if (compacts && !seen.word.is_frozen() && blocks_.touches(condemned, chunk.extent())) {
      if (bytes + chunk.size() > kMostAtOnce) {
        move_records(step.store, std::exchange(movers, {}));
        bytes = 0;
      }
      movers.push_back(seen);
      bytes += chunk.size();
      continue;
    }
    mark(chunk.extent());
  }
  move_records(step.store, movers);

  for (const IndexPart& part : step.walked.parts) {
    if (compacts && part.is_movable && blocks_.touches(condemned, part.chunk.extent()) &&
        step.index.move(part)) {
      counters_.bytes_moved += part.chunk.size();
    } else {
      mark(part.chunk.extent());
    }
  }
}

bool Collector::find_room(Reservation& room, Chunk like) {
  if (room.obtain(like.size_class())) return true;
  if (reserve_ != Reserve::kKeep) return room.obtain(like.size_class(), reserve_);
  // Writers live on the headroom meanwhile, so the copies get only a part of it.
  if (headroom_to_use_ < like.size()) return false;
  headroom_to_use_ -= like.size();
  return room.obtain(like.size_class(), Reserve::kUseHeadroom);
}

void Collector::move_records(const CatalogEntry& store, std::span<const SlotSnapshot> slots) {
  std::vector<SlotSnapshot> movers;
  std::deque<Reservation> rooms;
  for (const SlotSnapshot seen : slots) {
    const Chunk chunk = seen.word.chunk();
    if (chunk.size() < unmovable_size_) {
      Reservation& room = rooms.emplace_back(heap_);
      if (find_room(room, chunk)) {
        movers.push_back(seen);
        continue;
      }
      rooms.pop_back();
      unmovable_size_ = chunk.size();
    }
    mark(chunk.extent());
  }
  if (movers.empty()) return;

  RecordCopies records{connection_};
  records.fetch(movers, SIZE_MAX);
  std::vector<std::uint64_t> found(movers.size());
  rdma::Batch batch{connection_};
  for (std::size_t i = 0; i < movers.size(); ++i) {
    const auto [slot, word] = movers[i];
    const RecordHeader header = records[i].header().as_moved();
    std::memcpy(records.bytes_of(i).data(), &header, sizeof header);
    batch.write(rooms[i].chunk().address(), records.bytes_of(i));
    batch.compare_and_swap(slot, word.bits(),
                           SlotWord{0, rooms[i].chunk(), word.marks()}.in_place_of(word).bits(),
                           found[i]);
  }
  batch.wait();
  for (std::size_t i = 0; i < movers.size(); ++i) {
    const Chunk old = movers[i].word.chunk();
    if (found[i] != movers[i].word.bits()) {
      // Keep the record: the CAS may have lost only because the index moved it to another slot.
      mark(old.extent());
      continue;
    }
    heap_.reclaimer().note_commit(store.number, movers[i].word,
                                  {0, rooms[i].release(), movers[i].word.marks()});
    counters_.bytes_moved += old.size();
  }
}

}  // namespace pippin::kv
