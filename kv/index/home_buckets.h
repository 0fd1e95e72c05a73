#pragma once

#include "kv/index/buckets.h"
#include "kv/index/directory.h"

namespace pippin::kv {

/// The first step of a look-up in the hash index, which reads only the key's home bucket. A hit
/// there is proof that the key has that slot; a miss proves nothing.
class HomeBuckets {
 public:
  HomeBuckets(rdma::Connection& connection, TableDirectory& directory)
      : connection_{connection}, directory_{directory} {}

  /// Whether the word has a key, and is not frozen.
  static bool is_current(SlotWord word) {
    return word.is_plain() || (word.has_key() && !word.is_frozen());
  }

  /// The step pays while fewer than a third of the keys are absent or elsewhere.
  bool are_worth_reading() const { return score_ > 0; }
  void note_hit() { score_ += score_ < kBound ? 1 : 0; }
  void note_hits(std::size_t count) {
    score_ += static_cast<int>(
        std::min<std::size_t>(count, static_cast<std::size_t>(4 * kBound - score_)));
  }
  void note_miss() { score_ = std::max(score_ - 2, -kBound); }

  /// As `Index::find`, but false means only a miss. `kIsMapped` must be true of the connection.
  template <bool kIsMapped>
  [[gnu::always_inline]] bool find(const Key& key, Part part, Probe& probe) {
    const Table table = directory_.guess(TableDirectory::suffix_of(key.hash));
    if (!table || !are_worth_reading()) [[unlikely]]
      return false;
    const rdma::RemoteAddress home = Home{key.hash}.in(table);
    Bucket copy;  // NOLINT(*-init)
    const std::byte* bucket = copy.bytes.data();
    if constexpr (kIsMapped) {
      bucket = rdma::borrow(connection_, home, sizeof copy);
    } else {
      rdma::Batch batch{connection_};
      batch.read(home, copy.bytes);
      batch.wait();
    }
    for (auto rest = matching_in(bucket, fingerprint_of(key)); rest != 0; rest &= rest - 1) {
      const std::size_t offset = static_cast<unsigned>(std::countr_zero(rest)) * sizeof(SlotWord);
      const SlotWord word{rdma::word_in_view(bucket + offset)};
      if (is_current(word) && (kIsMapped ? probe.record.fetch_mapped(word, key, part)
                                         : probe.record.fetch(word, key, part))) [[likely]] {
        probe.slot = home + offset;
        probe.word = word;
        note_hit();
        return true;
      }
    }
    return false;
  }

 private:
  static constexpr int kBound = 32;

  rdma::Connection& connection_;
  TableDirectory& directory_;
  int score_ = 1;
};

}  // namespace pippin::kv
