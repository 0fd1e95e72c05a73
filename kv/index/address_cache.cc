#include "kv/index/address_cache.h"

namespace pippin::kv {
namespace {

/// Once an entry's `changes` reaches this, its cached record address is probably stale, so the
/// record is not read speculatively.
constexpr std::uint16_t kTooManyChanges = 2;
constexpr std::uint16_t kMostChanges = 4;

}  // namespace

AddressCache::AddressCache(rdma::Connection& connection, const Heap& heap, Statistics& counters,
                           std::size_t bytes)
    : connection_{connection}, heap_{heap}, counters_{counters} {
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

bool AddressCache::find(const Key& key, Part part, const Pin& pin, Probe& probe) {
  Entry& entry = entry_of(key);
  // A copy, because other fibers may replace the entry while this fiber parks.
  const Entry known = entry;
  if (known.tag != tag_of(key) || !known.word.has_key() ||
      known.generation != static_cast<std::uint32_t>(heap_.reclaimer().generation())) {
    return false;
  }
  bool guesses = known.changes < kTooManyChanges &&
                 (part != Part::kWhole || known.word.chunk().size() <= RecordCopy::kLongestGuess);

  std::uint64_t found = 0;
  rdma::Batch batch{connection_};
  if (!guesses || known.epoch == pin.epoch()) {
    batch.read(known.slot, mutable_bytes_of(found));
  } else if (connection_.traits().is_local) {
    batch.read(known.slot, mutable_bytes_of(found));
    batch.fence();
  } else {  // A CAS that changes nothing reads the slot here, because no READ overtakes an atomic.
    batch.compare_and_swap(known.slot, 0, 0, found);
  }
  guesses = guesses && probe.record.request(batch, known.word, key, part);
  batch.wait();

  probe.slot = known.slot;
  probe.word = SlotWord{found};
  const bool is_same = probe.word == known.word;
  const bool may_be_ours =
      (probe.word.is_plain() || (probe.word.expires() && !probe.word.is_frozen())) &&
      probe.word.fingerprint() == known.word.fingerprint();
  const bool is_ours = is_same && guesses
                           ? probe.record.accept(probe.word, key, part)
                           : may_be_ours && probe.record.fetch(probe.word, key, part);
  if (entry.slot == known.slot) {
    entry.word = is_ours ? probe.word : SlotWord{};
    entry.epoch = pin.epoch();
    entry.changes = is_same ? known.changes / 2 : std::min<int>(known.changes + 1, kMostChanges);
  }
  hits_in_period_ += is_ours ? 1 : 0;
  counters_.address_hits += is_ours && is_same && guesses ? 1 : 0;
  return is_ours;
}

void AddressCache::remember(const Key& key, SlotSnapshot seen, const Pin& pin,
                            std::uint64_t generation) {
  if (!awake_ || seen.word.is_frozen() || seen.word.is_intent() || !seen.word.has_key()) return;
  entry_of(key) = {seen.slot,   seen.word, pin.epoch(), static_cast<std::uint32_t>(generation),
                   tag_of(key), 0};
}

}  // namespace pippin::kv
