#include "kv/finder.h"

#include "kv/backoff.h"
#include "kv/erasures.h"

namespace pippin::kv {
namespace {

/// How long one look-up has waited for one transaction.
class Vigil {
 public:
  bool has_outlasted(const Intent& intent, Time now) {
    if (std::exchange(descriptor_, intent.descriptor) != intent.descriptor) since_ = now;
    return now - since_ >= std::chrono::milliseconds{intent.patience_ms};
  }

 private:
  Chunk descriptor_;
  Time since_;
};

}  // namespace

bool Finder::locate_by_cache(const Key& key, Part part, Probe& probe, const Heap::Pin& pin) {
  const std::uint64_t generation = heap_.generation();
  if (addresses_.find(key, part, pin, probe)) return true;
  if (!index_.find(key, part, probe)) return false;
  addresses_.remember(key, probe.sighting(), pin, generation);
  return true;
}

Finder::Found Finder::look_closer(const Key& key, Part part, Probe& probe,
                                  std::optional<Heap::Pin>& pin, Manner manner) {
  constexpr unsigned kMostDoublings = 7;
  rdma::Connection& connection = site_.connection;
  Vigil vigil;
  for (unsigned tries = 1;; ++tries) {
    bool is_pending = false;
    bool has_emptied = false;
    if (probe.word.is_intent()) {
      const Intent intent = Intent::read(connection, probe.word);
      const rdma::RemoteAddress descriptor = intent.descriptor.address();
      std::uint64_t status = rdma::read_word(connection, descriptor);
      if (status == Intent::kPending) {
        if (manner == Manner::kGiveWay) return Found::kHeld;
        if (manner == Manner::kAbort || vigil.has_outlasted(intent, connection.core().now())) {
          status = set_once(connection, descriptor, Intent::kAborted);
        }
      }
      is_pending = status == Intent::kPending;
      has_emptied =
          !is_pending && !probe.word.is_frozen() && resolve(probe.sighting(), intent, status);
    } else if (probe.word.has_value() &&
               (!probe.word.expires() || !has_expired(probe.record.view().expiry()))) {
      return Found::kPresent;
    } else if (is_replica()) {
      throw Obstacle{};
    } else if (!probe.word.is_frozen()) {
      // It must be gone before it is reported absent, or a slower writer could bring it back.
      has_emptied = remove(key, probe.sighting());
      site_.counters.expired += has_emptied ? 1 : 0;
    }

    pin.reset();
    if (is_pending) {
      back_off(connection.core(), tries, kMostDoublings);
    } else if (probe.word.is_frozen()) {
      index_.make_way(key, tries);
    } else if (has_emptied) {
      tidy(key);
    }
    pin.emplace(heap_);
    if (!locate(key, part, probe, *pin)) return Found::kAbsent;
  }
}

bool Finder::resolve(Sighting seen, const Intent& intent, std::uint64_t status) {
  const SlotWord outcome = intent.outcome(site_.connection, status);
  if (!swing(site_.connection, seen, resolved(seen.word, outcome))) return false;
  if (intent.old.chunk() && intent.old.chunk() != outcome.chunk()) heap_.retire(intent.old.chunk());
  ++site_.counters.intents_resolved;
  return !outcome.chunk();
}

bool Finder::remove(const Key& key, Sighting seen) {
  std::vector victims{Victim{seen, key.hash}};
  remove_all(victims);
  return !victims.empty();
}

void Finder::remove_all(std::vector<Victim>& victims) {
  std::erase_if(victims, [](const Victim& each) { return each.seen.word.is_frozen(); });
  std::vector<std::uint64_t> found(victims.size());
  std::vector<ErasureStamp> stamps(victims.size());
  rdma::Batch batch{site_.connection};
  for (std::size_t i = 0; i < victims.size(); ++i) {
    const auto [slot, word] = victims[i].seen;
    if (word.has_value())
      stamps[i].write(batch, site_.connection, heap_.root(), victims[i].key_hash);
    batch.compare_and_swap(slot, word.bits(), index_.emptied(word).bits(), found[i]);
  }
  batch.wait();
  std::size_t removed = 0;
  for (std::size_t i = 0; i < victims.size(); ++i) {
    const SlotWord word = victims[i].seen.word;
    if (found[i] != word.bits()) continue;
    heap_.note_commit(site_.store, word, {});
    heap_.retire(word.chunk());
    victims[removed++] = victims[i];
  }
  victims.resize(removed);
}

void Finder::tidy(const Key& key) noexcept {
  try {
    index_.tidy(key);
  } catch (const Error&) {
    // The key is gone all the same.
  }
}

}  // namespace pippin::kv
