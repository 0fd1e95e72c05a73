#include "kv/index/directory.h"

#include <mutex>

namespace pippin::kv {

static_assert(TableDirectory::kMaxDepth < CatalogLayout::kIndexWords);

TableDirectory::TableDirectory(Context& context)
    : connection_{context.connection},
      heap_{context.heap},
      words_{context.store.index_words()},
      reloading_{context.connection.scheduler()} {}

bool TableDirectory::has_level(unsigned depth) {
  if (depth == 0 || levels_[depth]) return true;
  const Chunk level{rdma::read_word(connection_, words_ + depth * sizeof(Chunk))};
  if (level) levels_[depth] = level;
  return static_cast<bool>(level);
}

void TableDirectory::add_level(unsigned depth, Reservation& room) {
  rdma::Buffer buffer{connection_.buffers()};
  const MutableBytes zeros = buffer.prepare(sizeof(Entry) << depth);
  std::ranges::fill(zeros, std::byte{});
  std::uint64_t found = 0;
  rdma::Batch batch{connection_};
  batch.write(room.chunk().address(), zeros);
  batch.compare_and_swap(words_ + depth * sizeof(Chunk), 0, room.chunk().bits(), found);
  batch.wait();
  if (found == 0) room.release();
}

void TableDirectory::list_levels(std::vector<IndexPart>& parts) {
  for (unsigned depth = 1; depth <= kMaxDepth && has_level(depth); ++depth) {
    parts.push_back({levels_[depth]});
  }
}

rdma::RemoteAddress TableDirectory::address_of(Place place) {
  if (place.depth > kMaxDepth || !has_level(place.depth)) {
    fail(Errc::kCorrupt, "the directory of the hash index is damaged; restart the memory node");
  }
  return place.depth == 0 ? words_ : levels_[place.depth].address() + place.suffix * sizeof(Entry);
}

TableDirectory::Reading TableDirectory::read(std::uint32_t suffix) {
  const std::uint64_t generation = heap_.reclaimer().generation();
  for (unsigned depth = depths_[suffix & mask_];; ++depth) {
    const Place place{depth, suffix % (1U << depth)};
    const Reading reading{place, read(place)};
    if (reading.entry.is_split()) continue;
    if (generation == heap_.reclaimer().generation()) note(reading);
    return reading;
  }
}

void TableDirectory::note(Reading reading) {
  const std::size_t stride = std::size_t{1} << reading.place.depth;
  for (std::size_t size = tables_.size(); size < stride; size *= 2) {
    tables_.resize(2 * size);
    depths_.resize(2 * size);
    std::copy_n(tables_.begin(), size, &tables_[size]);
    std::copy_n(depths_.begin(), size, &depths_[size]);
  }
  mask_ = static_cast<std::uint32_t>(tables_.size() - 1);
  for (std::size_t suffix = reading.place.suffix; suffix < tables_.size(); suffix += stride) {
    tables_[suffix] = reading.entry.table();
    depths_[suffix] = static_cast<std::uint8_t>(reading.place.depth);
  }
}

void TableDirectory::read_level(unsigned depth, std::vector<Entry>& entries) {
  rdma::Buffer buffer{connection_.buffers()};
  const MutableBytes copy = buffer.prepare(sizeof(Entry) << depth);
  rdma::read(connection_, address_of({depth, 0}), copy);
  entries.resize(std::size_t{1} << depth);
  std::memcpy(static_cast<void*>(entries.data()), copy.data(), copy.size());
}

// An entry is valid only once its parent is marked as split, so the levels are read from the top.
void TableDirectory::reload() {
  const std::scoped_lock turn{reloading_};
  std::vector<Entry> entries;
  while (generation_ != heap_.reclaimer().generation()) {
    const std::uint64_t generation = heap_.reclaimer().generation();
    const unsigned top = std::ranges::min(depths_);
    std::vector<Place> open(std::size_t{1} << top);
    for (std::uint32_t suffix = 0; suffix < open.size(); ++suffix) open[suffix] = {top, suffix};
    while (!open.empty()) {
      read_level(open.front().depth, entries);
      for (const Place place : std::exchange(open, {})) {
        if (entries[place.suffix].is_split()) {
          open.insert(open.end(), {place.child(false), place.child(true)});
        } else {
          note({place, entries[place.suffix]});
        }
      }
    }
    generation_ = generation;
  }
}

}  // namespace pippin::kv
