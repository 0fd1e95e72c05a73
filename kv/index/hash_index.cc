#include "kv/index/hash_index.h"

#include "kv/index/buckets.h"

namespace pippin::kv {
namespace {

// Of a group's 21 slots. Some key first finds both its windows full at about 19.
constexpr std::uint64_t kKeysPerGroup = 16;
constexpr std::uint64_t kSpareGroups = 16;

std::uint64_t capacity_of(std::uint64_t size) {
  return (size / Buckets::kGroupSize - kSpareGroups) * kKeysPerGroup;
}

class HashIndex final : public Index {
 public:
  HashIndex(rdma::Connection& connection, Heap& heap, rdma::Extent table)
      : connection_{connection},
        heap_{heap},
        table_{table.start},
        groups_{table.size / Buckets::kGroupSize} {}

  bool find(const Key& key, Part part, Probe& probe) override {
    Buckets buckets{table_, groups_, key};
    rdma::Batch batch{connection_};
    buckets.read(batch);
    batch.wait();
    if (find_in(buckets, key, part, probe)) return true;
    probe.slot = buckets.vacancy(table_);
    return false;
  }

  // Each racer claims a slot before it looks for the others, so of any two, one sees the other.
  bool link(const Key& key, Draft& draft, Probe& probe, unsigned failures) override {
    if (!probe.slot) {
      make_room(key, probe, failures);
      return false;
    }
    const std::uint8_t fingerprint = Buckets::fingerprint_of(key);
    const SlotWord claim{fingerprint, draft.chunk(), SlotWord::State::kTentative};
    Buckets buckets{table_, groups_, key};
    std::uint64_t found = 0;
    rdma::Batch batch{connection_};
    draft.write(batch);
    batch.compare_and_swap(probe.slot, 0, claim.bits(), found);
    buckets.read(batch);
    batch.wait();
    if (found != 0) return false;

    const Chunk record = draft.release();
    if (!clear_rivals(key, buckets, probe, failures)) {
      rdma::compare_and_swap(connection_, probe.slot, claim.bits(), 0);
    } else if (commit(batch, probe.slot, claim, {fingerprint, record}) == claim) {
      return true;
    }
    heap_.retire(record);  // A rival may be reading it.
    if (failures >= kPoliteTries) pause();
    return false;
  }

  std::uint64_t capacity() const override { return capacity_of(groups_ * Buckets::kGroupSize); }

 private:
  // A racer gives way to one in a lower slot, so that they do not remove each other for ever; but
  // only so often, since that one may be dead. After that, random pauses break the tie.
  static constexpr unsigned kPoliteTries = 3;
  static constexpr std::uint64_t kLongestPauseNs = 100'000;

  [[gnu::always_inline]] static bool find_in(const Buckets& buckets, const Key& key, Part part,
                                             Probe& probe) {
    for (auto rest = buckets.matching(Buckets::fingerprint_of(key)); rest != 0; rest &= rest - 1) {
      const int position = std::countr_zero(rest);
      probe.word = buckets.word_at(position);
      probe.slot = buckets.slot_at(position);
      if (probe.word.is_committed() && probe.record.fetch(probe.word.chunk(), key, part)) {
        return true;
      }
    }
    return false;
  }

  void pause() {
    connection_.scheduler().pause(Duration{connection_.core().random().below(kLongestPauseNs)});
  }

  /// The index is full only if other keys' records fill both windows. A claim may be of this very
  /// key, or of a client that has died.
  void make_room(const Key& key, Probe& probe, unsigned failures) {
    Buckets buckets{table_, groups_, key};
    rdma::Batch batch{connection_};
    buckets.read(batch);
    batch.wait();
    for (auto rest = Buckets::kSlots; rest != 0; rest &= rest - 1) {
      const SlotWord word = buckets.word_at(std::countr_zero(rest));
      if (word.is_committed()) continue;
      if (failures >= kPoliteTries && word != SlotWord{}) {
        rdma::compare_and_swap(connection_, buckets.slot_at(std::countr_zero(rest)), word.bits(),
                               0);
      }
      return pause();
    }
    if (find_in(buckets, key, Part::kKey, probe)) return;
    fail(Errc::kFull,
         "the index is full: it was sized for {} keys; erase some, or create the store with a "
         "larger Options::keys (in pippin ycsb, recordcount)",
         capacity());
  }

  /// Removes the key's other claims. Returns false if ours, in `probe.slot`, must be withdrawn.
  bool clear_rivals(const Key& key, const Buckets& buckets, Probe& probe, unsigned failures) {
    for (auto rest = buckets.matching(Buckets::fingerprint_of(key)); rest != 0; rest &= rest - 1) {
      const rdma::RemoteAddress slot = buckets.slot_at(std::countr_zero(rest));
      const SlotWord rival = buckets.word_at(std::countr_zero(rest));
      if (slot == probe.slot || !probe.record.fetch(rival.chunk(), key, Part::kKey)) continue;
      if (rival.is_committed() || (slot < probe.slot && failures < kPoliteTries)) return false;
      const std::uint64_t found = rdma::compare_and_swap(connection_, slot, rival.bits(), 0);
      if (found != rival.bits() && found != 0) return false;
    }
    return true;
  }

  rdma::Connection& connection_;
  Heap& heap_;
  rdma::RemoteAddress table_;
  std::uint64_t groups_;
};

}  // namespace

std::uint64_t hash_index_size(std::uint64_t keys) {
  check_key_count(keys);
  return (divide_up(keys, kKeysPerGroup) + kSpareGroups) * Buckets::kGroupSize;
}

std::unique_ptr<Index> open_hash_index(rdma::Connection& connection, Heap& heap,
                                       std::uint64_t keys) {
  if (keys == 0)
    keys = std::min(kDefaultKeys, capacity_of(connection.membership().region_size / 4));
  return std::make_unique<HashIndex>(connection, heap,
                                     open_area(connection, "kv/hash-index", hash_index_size(keys)));
}

}  // namespace pippin::kv
