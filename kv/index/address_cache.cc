#include "kv/index/address_cache.h"

namespace pippin::kv {
namespace {

/// Once an entry's `changes` reaches this, its cached record address is probably stale, so the
/// record is not read speculatively.
constexpr std::uint32_t kTooManyChanges = 2;

}  // namespace

AddressCache::AddressCache(rdma::Connection& connection, const Heap& heap, Statistics& counters,
                           std::size_t bytes, bool binds_slots)
    : binds_slots_{binds_slots},
      seed_{~heap.root().hash_seed()},
      connection_{connection},
      heap_{heap},
      counters_{counters} {
  const std::size_t count = std::bit_floor(bytes / sizeof(Entry));
  if (count == 0) return;
  mask_ = count - 1;
  entries_ = Mapping::of_small_pages(count * sizeof(Entry));
}

void AddressCache::begin_period() {
  constexpr std::uint32_t kPeriod = 1024;
  constexpr std::uint32_t kPeriodsOfRest = 255;
  const bool was_of_use = hits_in_period_ >= kPeriod * 3 / 4 || !connection_.traits().is_local;
  awake_ = entries_.size() != 0 && (!awake_ || was_of_use);
  left_in_period_ = awake_ ? kPeriod : kPeriodsOfRest * kPeriod;
  hits_in_period_ = 0;
}

// An entry has only the low bits of its generation, so all are erased when the high bits change.
void AddressCache::follow_generation() {
  const std::uint64_t now = heap_.reclaimer().generation();
  if ((std::exchange(generation_, now) ^ now) >> kGenerationBits != 0)
    std::memset(entries_.data(), 0, entries_.size());
}

bool AddressCache::is_valid(const Entry& entry, const Key& key) {
  follow_generation();
  return entry.word.has_key() && entry.generation == generation_ % (1U << kGenerationBits) &&
         entry.check == check_of(key);
}

bool AddressCache::find(const Key& key, Part part, Probe& probe) {
  Entry& entry = entry_of(key);
  if (!is_valid(entry, key)) return false;
  // A copy, because other fibers may replace the entry while this fiber parks.
  const Entry known = entry;
  const Chunk chunk = known.word.chunk();
  probe.slot = {known.slot};

  std::uint64_t found = 0;
  rdma::Batch batch{connection_};
  batch.read(probe.slot, mutable_bytes_of(found));
  // A slot that has only ever held this key needs no record to prove whose it is.
  const bool word_may_do = part == Part::kKey && binds_slots_ && !known.word.is_reused();
  const bool guesses = !word_may_do && known.version != kAbsent &&
                       known.changes < kTooManyChanges &&
                       (part != Part::kWhole || chunk.size() <= RecordCopy::kLongestGuess) &&
                       probe.record.request(batch, known.word, key, part);
  batch.wait();

  probe.word = SlotWord{found};
  const bool is_same = probe.word == known.word;
  const bool is_hit = is_same && guesses &&
                      probe.record.view().header().version() == known.version &&
                      probe.record.accept(probe.word, key, Part::kKey) &&
                      (part != Part::kWhole || probe.record.view().is_sound(chunk, key.hash));
  const bool may_be_ours =
      (probe.word.is_plain() || (probe.word.expires() && !probe.word.is_frozen())) &&
      probe.word.fingerprint() == known.word.fingerprint();
  const bool word_does = word_may_do && probe.word.is_plain() && !probe.word.is_reused();
  const bool is_ours =
      is_hit || word_does || (may_be_ours && probe.record.fetch(probe.word, key, part));
  note_outcome(is_same);
  // If a fiber of this core has changed the entry meanwhile, what it wrote is probably newer.
  if (entry.slot == known.slot && entry.check == known.check && entry.word == known.word) {
    entry.word = is_ours ? probe.word : SlotWord{};
    if (is_ours && !word_does) entry.version = probe.record.view().header().version();
    if (word_does && !is_same) entry.version = kAbsent;
    entry.changes = is_same ? known.changes / 2 : std::min(known.changes + 1U, kMostChanges);
  }
  hits_in_period_ += is_ours ? 1 : 0;
  counters_.address_hits += is_hit || word_does ? 1 : 0;
  return is_ours;
}

SlotSnapshot AddressCache::guess_if_known(const Key& key) {
  const Entry& entry = entry_of(key);
  const bool is_usable =
      binds_slots_ && entry.word.is_plain() && !entry.word.is_reused() && entry.changes == 0;
  return is_usable && is_valid(entry, key) ? SlotSnapshot{{entry.slot}, entry.word}
                                           : SlotSnapshot{};
}

void AddressCache::store(const Key& key, SlotSnapshot seen, std::uint64_t version,
                         std::uint64_t generation) {
  follow_generation();
  if (generation != generation_) return;
  const bool is_cacheable = seen.word.has_key() && !seen.word.is_frozen() && !seen.word.is_intent();
  const std::uint64_t check = check_of(key);
  Entry& entry = entry_of(key);
  if (!is_cacheable && entry.check != check) return;
  entry = {.slot = seen.slot.offset,
           .changes = entry.check == check               ? entry.changes
                      : staleness_ > kStalenessBound / 2 ? kTooManyChanges
                                                         : 0U,
           .generation = generation % (1U << kGenerationBits),
           .word = is_cacheable ? seen.word : SlotWord{},
           .version = version,
           .check = check};
}

}  // namespace pippin::kv
