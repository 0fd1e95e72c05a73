#include "kv/index/hash_index.h"

#include "base/pool.h"
#include "kv/index/context.h"
#include "kv/index/home_buckets.h"
#include "kv/index/table_builder.h"

namespace pippin::kv {
namespace {

/// How far a walk has come. The walk visits tables in the order of their bit-reversed suffixes,
/// which a split preserves. It reads each table in slices, and a key stays in the same slice when
/// its table is replaced. So the walk sees each key once.
struct HashPosition {
  static constexpr std::uint32_t kEnd = 1U << TableDirectory::kMaxDepth;

  static std::uint32_t reversed(std::uint32_t bits) {
    std::uint32_t result = 0;
    for (unsigned bit = 0; bit < TableDirectory::kMaxDepth; ++bit, bits /= 2) {
      result = 2 * result + bits % 2;
    }
    return result;
  }

  static HashPosition of(std::uint64_t number, std::size_t slices) {
    const auto shallowness = static_cast<unsigned>(
        std::min<std::uint64_t>(number / Position::kPlaces, TableDirectory::kMaxDepth));
    return {static_cast<std::uint32_t>(number % kEnd), TableDirectory::kMaxDepth - shallowness,
            number % Position::kPlaces / kEnd % slices};
  }

  std::uint64_t number() const {
    return start + slice * kEnd + (TableDirectory::kMaxDepth - depth) * Position::kPlaces;
  }

  std::uint32_t start;
  unsigned depth;  ///< The table's depth when its first slice was read.
  std::size_t slice;
};

class HashIndex final : public Index {
 public:
  explicit HashIndex(Context& context)
      : Index{{.is_hashed = true}},
        connection_{context.connection},
        heap_{context.heap},
        directory_{context},
        builder_{context, directory_},
        slices_{2 * Table::groups_per_half(
                        TableBuilder::smallest_size(connection_.membership().region_size))} {}

  bool find(const Key& key, Part part, Probe& probe) override {
    return (connection_.is_mapped() ? homes_.find<true>(key, part, probe)
                                    : homes_.find<false>(key, part, probe)) ||
           find_after_miss(key, part, probe);
  }

  HomeBuckets* homes() override { return &homes_; }

  bool find_after_miss(const Key& key, Part part, Probe& probe) override {
    const Table table = directory_.guess(TableDirectory::suffix_of(key.hash));
    const bool is_found = find_anywhere(table, key, part, probe);
    score(is_found && is_at_home(table, key, probe.slot));
    return is_found;
  }

  bool guess(rdma::Connection& /*connection*/, std::span<Lookup> lookups, bool is_thorough,
             std::vector<Guess>& guesses) override {
    const auto away = spare_numbers_.take();
    away->clear();
    is_thorough |= !homes_.are_worth_reading();
    if (is_thorough) {
      for (std::uint32_t i = 0; i < lookups.size(); ++i) {
        if (lookups[i].state == Lookup::State::kUnknown) away->push_back(i);
      }
    } else if (connection_.is_mapped()) {
      guess_at_home<true>(lookups, guesses, *away);
    } else {
      guess_at_home<false>(lookups, guesses, *away);
    }
    guess_anywhere(lookups, *away, guesses);
    return is_thorough;
  }

  // This is `link` up to its commit, except that it gives up at any rival.
  void begin_links(std::span<PendingLink> links, std::span<const Lookup> lookups,
                   std::span<const Guess> others) override {
    const auto copies = spare_copies_.take();
    copies->clear();
    for (const PendingLink& link : links)
      copies->emplace_back(Table{lookups[link.lookup].hint}, lookups[link.lookup].key);
    std::array<std::uint64_t, kMostLinks> found;  // NOLINT(*-init)
    rdma::Batch batch{connection_};
    for (std::size_t i = 0; i < links.size(); ++i) {
      const Lookup& lookup = lookups[links[i].lookup];

      links[i].draft->write(batch);
      batch.compare_and_swap(lookup.seen.slot, lookup.seen.word.bits(), links[i].commit.expected,
                             found.at(i));
    }
    for (Buckets& buckets : *copies) buckets.read(batch);
    batch.hurry();
    batch.wait();

    for (std::size_t i = 0; i < links.size(); ++i) {
      PendingLink& link = links[i];
      const Lookup& lookup = lookups[link.lookup];
      if (found[i] != lookup.seen.word.bits()) continue;
      link.draft->release();
      link.has_slot = link.may_commit = true;
      const Buckets& buckets = (*copies)[i];
      for (auto rest = buckets.matching(fingerprint_of(lookup.key)); rest != 0; rest &= rest - 1) {
        const SlotWord word = buckets.word_at(std::countr_zero(rest));
        link.may_commit &= word.bits() == link.commit.expected ||
                           std::ranges::any_of(others, [&](const Guess& other) {
                             return other.lookup == link.lookup && other.seen.word == word;
                           });
      }
    }
  }

  // Concurrent inserts of one key may choose different slots. Each writer makes its slot tentative
  // before it reads the buckets again, so of any two writers, at least one sees the other.
  Link link(const Key& key, Draft& draft, Probe& probe, unsigned failures) override {
    if (!probe.slot) return Link::kBlocked;
    const SlotWord vacant = probe.word;
    const rdma::Swap confirmation = commit_of(key, draft, probe.snapshot());
    const SlotWord tentative{confirmation.expected};
    probe.word = SlotWord{confirmation.desired};
    Buckets buckets{Table{probe.hint}, key};
    std::uint64_t found = 0;
    rdma::Batch batch{connection_};
    draft.write(batch);
    batch.compare_and_swap(probe.slot, vacant.bits(), tentative.bits(), found);
    buckets.read(batch);
    batch.hurry();
    batch.wait();
    if (found != vacant.bits()) return Link::kLost;

    const Chunk record = draft.release();
    if (!clear_rivals(key, buckets, probe, failures) || !draft.await_turn()) {
      try_swap(connection_, {probe.slot, tentative}, vacant);
    } else if (commit(batch, probe.slot, tentative, probe.word) == tentative) {
      return Link::kLinked;
    }
    // Retire the record instead of freeing it, because a competing writer may be reading it.
    heap_.reclaimer().retire(record);
    if (failures >= kPoliteTries) pause();
    return Link::kLost;
  }

  void grow(const Key& key, unsigned failures) override {
    std::optional<Pin> pin{heap_.reclaimer()};
    const TableDirectory::Reading seen = directory_.read(TableDirectory::suffix_of(key.hash));
    Buckets buckets{seen.entry.table(), key};
    if (seen.entry.chunk()) read(buckets);
    pin.reset();

    if (!seen.entry.chunk()) return builder_.grow(seen, /*is_frozen=*/false);
    if (buckets.any_frozen()) return builder_.grow(seen, /*is_frozen=*/true);
    if (buckets.vacancy(key, heap_.packs_tightly()).slot) return;
    // A tentative slot may be an insert of this very key, and is soon confirmed or emptied unless
    // its client has died. So wait a few times before growing the table.
    if (!buckets.any_tentative() || failures >= 2 * kPoliteTries) {
      return builder_.grow(seen, seen.entry.is_splitting());
    }
    pause();
  }

  void walk(Position& position, WalkBatch& walked) override {
    if (position.number == 0 && walked.wants_parts) directory_.list_levels(walked.parts);
    auto [start, depth, slice] = HashPosition::of(position.number, slices_);
    TableDirectory::Reading seen = directory_.read(HashPosition::reversed(start));
    if (slice == 0) depth = seen.place.depth;
    if (slice == 0) start -= start % (HashPosition::kEnd >> depth);
    const std::size_t slice_slots = seen.entry.table().size() / sizeof(SlotWord) / slices_ + 1;
    const std::size_t count =
        std::clamp<std::size_t>(walked.wanted / slice_slots, 1, slices_ - slice);

    const std::uint32_t end = start + (HashPosition::kEnd >> depth);
    for (std::uint32_t next = start;; seen = directory_.read(HashPosition::reversed(next))) {
      if (slice == 0 && walked.wants_parts) list_tables(seen, walked.parts);
      read_slices(seen.entry.table(), slice, count, walked.slots);
      next += HashPosition::kEnd >> seen.place.depth;
      if (next >= end) break;
    }
    slice = (slice + count) % slices_;
    position.number = HashPosition{slice == 0 ? end : start, depth, slice}.number();
    position.is_over = slice == 0 && end >= HashPosition::kEnd;
  }

  std::uint64_t place_of(const Key& key) const override {
    return HashPosition::reversed(TableDirectory::suffix_of(key.hash));
  }

  std::optional<std::uint64_t> place_at(const Position& position) const override {
    const HashPosition where = HashPosition::of(position.number, slices_);
    return where.slice == 0 ? std::optional{where.start} : std::nullopt;
  }

  bool move(const IndexPart& part) override {
    return builder_.copy(part.chunk, static_cast<std::uint32_t>(part.hint));
  }

 private:
  // Of two writers that insert the same key, the writer in the higher slot yields, so that they do
  // not remove each other's tentative slots forever. It yields only this many times, because the
  // other writer may be dead. After that, random pauses break the tie.
  static constexpr unsigned kPoliteTries = 3;
  static constexpr std::uint64_t kLongestPauseNs = 100'000;

  void score(bool is_at_home) { is_at_home ? homes_.note_hit() : homes_.note_miss(); }

  static bool is_at_home(Table table, const Key& key, rdma::RemoteAddress slot) {
    return slot.offset - Home{key.hash}.in(table).offset < kCacheLine;
  }

  [[gnu::always_inline]] bool find_anywhere(Table table, const Key& key, Part part, Probe& probe) {
    if (table) [[likely]] {
      Buckets buckets{table, key};
      read(buckets);
      if (find_in(buckets, key, part, probe, /*frozen_counts=*/false)) return true;
      if (!buckets.any_frozen()) return report_absent(table, buckets, key, probe);
    }
    return find_in_current_table(key, part, probe);
  }

  /// Takes the first slot with the key's fingerprint. If there is none, adds the look-up to `away`.
  /// On a mapped connection each step prefetches for the next, so that the misses overlap with
  /// work.
  template <bool kIsMapped>
  void guess_at_home(std::span<Lookup> lookups, std::vector<Guess>& guesses,
                     std::vector<std::uint32_t>& away) {
    const auto copies = spare_buckets_.take();
    if (!kIsMapped && copies->size() < lookups.size()) copies->resize(lookups.size());
    const TableDirectory::Tables tables = directory_.guess_all();

    for (Lookup& lookup : lookups) {
      lookup.hint = tables.of(TableDirectory::suffix_of(lookup.key.hash)).bits();
      lookup.seen.slot = Home{lookup.key.hash}.in(Table{lookup.hint});
      if constexpr (kIsMapped) {
        lookup.record =
            connection_.target_of(rdma::Opcode::kRead, lookup.seen.slot, sizeof(Bucket));
        prefetch(lookup.record);
      }
    }
    if constexpr (!kIsMapped) {
      rdma::Batch batch{connection_};
      for (std::size_t i = 0; i < lookups.size(); ++i) {
        batch.read(lookups[i].seen.slot, (*copies)[i].bytes);
        lookups[i].record = (*copies)[i].bytes.data();
      }
      batch.wait();
    }

    for (std::uint32_t i = 0; i < lookups.size(); ++i) {
      const Lookup& lookup = lookups[i];
      const Positions matching = matching_in(lookup.record, fingerprint_of(lookup.key));
      if (matching == 0 || lookup.hint == 0) [[unlikely]] {
        away.push_back(i);
        if (kIsMapped) Buckets{Table{lookup.hint}, lookup.key}.prefetch_on(connection_);
        continue;
      }
      const std::size_t offset =
          static_cast<unsigned>(std::countr_zero(matching)) * sizeof(SlotWord);
      add_guess({lookup.seen.slot + offset, SlotWord{rdma::word_in_view(lookup.record + offset)}},
                i, guesses);
    }
    homes_.note_hits(lookups.size() - away.size());
  }

  void guess_anywhere(std::span<Lookup> lookups, std::vector<std::uint32_t>& numbers,
                      std::vector<Guess>& guesses) {
    for (const std::uint32_t i : numbers)
      lookups[i].hint = directory_.guess(TableDirectory::suffix_of(lookups[i].key.hash)).bits();
    std::erase_if(numbers, [&](std::uint32_t i) { return lookups[i].hint == 0; });
    const auto copies = spare_copies_.take();
    copies->clear();
    for (const std::uint32_t i : numbers)
      copies->emplace_back(Table{lookups[i].hint}, lookups[i].key);
    rdma::BorrowedReads reads{connection_};
    for (Buckets& buckets : *copies) buckets.request(reads);
    reads.wait(/*hurries=*/numbers.size() < lookups.size() / 2);
    auto next = copies->begin();
    for (const std::uint32_t i : numbers) {
      Lookup& lookup = lookups[i];
      Buckets& buckets = *next++;
      buckets.keep(reads);
      const Positions matching = buckets.matching(fingerprint_of(lookup.key));
      score((matching & Home{lookup.key.hash}.positions()) != 0);
      for (Positions rest = matching; rest != 0; rest &= rest - 1) {
        const int position = std::countr_zero(rest);
        add_guess({buckets.slot_at(position), buckets.word_at(position)}, i, guesses);
      }
      if (buckets.any_frozen()) continue;
      lookup.state = Lookup::State::kAbsent;
      lookup.seen = lookup.part == Part::kKey ? buckets.vacancy(lookup.key, heap_.packs_tightly())
                                              : SlotSnapshot{};
    }
  }

  [[gnu::always_inline]] void add_guess(SlotSnapshot seen, std::uint32_t lookup,
                                        std::vector<Guess>& guesses) const {
    if (!HomeBuckets::is_current(seen.word)) [[unlikely]]
      return;
    if (connection_.is_mapped()) connection_.prefetch_ends(seen.word.chunk().extent());
    Guess& guess = guesses.emplace_back();
    guess.seen.slot = seen.slot;
    guess.seen.word = seen.word;
    guess.lookup = lookup;
  }

  [[gnu::always_inline]] void read(Buckets& buckets) {
    rdma::BorrowedReads reads{connection_};
    buckets.request(reads);
    reads.wait();
    buckets.keep(reads);
  }

  /// Skips frozen slots unless `frozen_counts`. The record of a frozen slot may have been freed
  /// long ago, unless the table is known to be current.
  [[gnu::always_inline]] static bool find_in(const Buckets& buckets, const Key& key, Part part,
                                             Probe& probe, bool frozen_counts) {
    for (auto rest = buckets.matching(fingerprint_of(key)); rest != 0; rest &= rest - 1) {
      const int position = std::countr_zero(rest);
      probe.word = buckets.word_at(position);
      probe.slot = buckets.slot_at(position);
      const bool counts =
          HomeBuckets::is_current(probe.word) || (frozen_counts && probe.word.has_key());
      if (counts && probe.record.fetch(probe.word, key, part)) return true;
    }
    return false;
  }

  bool report_absent(Table table, const Buckets& buckets, const Key& key, Probe& probe) const {
    const SlotSnapshot vacancy =
        buckets.any_frozen() ? SlotSnapshot{} : buckets.vacancy(key, heap_.packs_tightly());
    probe.slot = vacancy.slot;
    probe.word = vacancy.word;
    probe.hint = table.bits();
    return false;
  }

  /// The slow path, which reads the directory on the node. A table that the directory names during
  /// this call holds a word that is current at some instant of the call: when the slot is read, or,
  /// if the slot is frozen, just before the table is replaced.
  [[gnu::noinline]] bool find_in_current_table(const Key& key, Part part, Probe& probe) {
    const Table table = directory_.read(TableDirectory::suffix_of(key.hash)).entry.table();
    probe.slot = {};
    if (!table) return false;
    Buckets buckets{table, key};
    read(buckets);
    return find_in(buckets, key, part, probe, /*frozen_counts=*/true) ||
           report_absent(table, buckets, key, probe);
  }

  void pause() {
    connection_.scheduler().pause(Duration{connection_.core().random().below(kLongestPauseNs)});
  }

  /// Empties the other tentative slots of this key. Returns false if our own tentative slot,
  /// `probe.slot`, must be withdrawn instead.
  bool clear_rivals(const Key& key, const Buckets& buckets, Probe& probe, unsigned failures) {
    for (auto rest = buckets.matching(fingerprint_of(key)); rest != 0; rest &= rest - 1) {
      const rdma::RemoteAddress slot = buckets.slot_at(std::countr_zero(rest));
      const SlotWord rival = buckets.word_at(std::countr_zero(rest));
      if (slot == probe.slot || !probe.record.fetch(rival, key, Part::kKey)) continue;
      if (rival.has_key() || rival.is_frozen()) return false;
      if (slot < probe.slot && failures < kPoliteTries) return false;
      const SlotWord found{
          rdma::compare_and_swap(connection_, slot, rival.bits(), withdrawn(rival).bits())};
      if (found != rival && found != withdrawn(rival)) return false;
    }
    return true;
  }

  void list_tables(TableDirectory::Reading seen, std::vector<IndexPart>& parts) {
    if (!seen.entry.chunk()) return;
    parts.push_back({seen.entry.chunk(), /*is_movable=*/true, seen.place.suffix});
    if (!seen.entry.is_splitting()) return;
    for (const bool upper : {false, true}) {
      const Chunk half = directory_.read(seen.place.child(upper)).chunk();
      if (half) parts.push_back({half});
    }
  }

  void read_slices(Table table, std::size_t first, std::size_t count,
                   std::vector<SlotSnapshot>& slots) {
    if (!table) return;
    const std::size_t slice_size = table.size() / slices_;
    const rdma::RemoteAddress start = table.start() + first * slice_size;
    rdma::Buffer buffer{connection_.buffers()};
    const MutableBytes copy = buffer.prepare(count * slice_size);
    rdma::read(connection_, start, copy);

    // Filter without a branch, which would be mispredicted for every other slot.
    const std::span<const SlotWord> words = words_in(copy);
    std::size_t size = slots.size();
    slots.resize(size + words.size());
    for (std::size_t i = 0; i < words.size(); ++i) {
      slots[size] = {start + i * sizeof(SlotWord), words[i]};
      size += words[i].has_key() ? 1 : 0;
    }
    slots.resize(size);
  }

  rdma::Connection& connection_;
  Heap& heap_;
  TableDirectory directory_;
  HomeBuckets homes_{connection_, directory_};
  TableBuilder builder_;
  std::size_t slices_;

  Pool<std::vector<Buckets>> spare_copies_;
  Pool<std::vector<Bucket>> spare_buckets_;
  Pool<std::vector<std::uint32_t>> spare_numbers_;
};

}  // namespace

std::unique_ptr<Index> open_hash_index(Context& context) {
  return std::make_unique<HashIndex>(context);
}

}  // namespace pippin::kv
