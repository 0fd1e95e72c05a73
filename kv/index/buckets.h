#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <array>
#include <bit>

#include "base/random.h"
#include "kv/format/hash_table.h"
#include "kv/format/key.h"
#include "kv/format/slot.h"
#include "kv/heap/heap.h"

namespace pippin::kv {

/// A local copy of every slot where one key may be. In each of the key's two groups, that is a
/// *window* of one main bucket and the overflow bucket.
class Buckets {
 public:
  /// A set of positions in the copy.
  using Positions = std::uint32_t;

  /// Never 0, because that is the fingerprint of an empty slot.
  static std::uint8_t fingerprint_of(const Key& key) {
    return std::max(static_cast<std::uint8_t>(key.hash), std::uint8_t{1});
  }

  Buckets(Table table, const Key& key) {  // NOLINT(*-init)
    const std::uint64_t groups = table.groups_per_half();
    const std::uint64_t first = Table::group_of(key.hash, false, groups);
    const std::uint64_t second = groups + Table::group_of(key.hash, true, groups);
    windows_ = {table.start() + first * Table::kGroupSize + (key.hash >> 8 & 1) * kCacheLine,
                table.start() + second * Table::kGroupSize + (key.hash >> 9 & 1) * kCacheLine};
  }

  /// Queues the READs that fill the copy.
  [[gnu::always_inline]] void read(rdma::Batch& batch) {
    const MutableBytes copy = mutable_bytes_of(words_);
    batch.read(windows_[0], copy.first<kWindowSize>());
    batch.read(windows_[1], copy.last<kWindowSize>());
  }

  SlotWord word_at(int position) const {
    return SlotWord{words_[static_cast<std::size_t>(position)]};
  }

  rdma::RemoteAddress slot_at(int position) const {
    const auto index = static_cast<std::size_t>(position);
    return windows_[index / kWindowWords] + index % kWindowWords * sizeof(SlotWord);
  }

  Positions matching(std::uint8_t fingerprint) const {
    return matching_in(words_.data(), fingerprint) | matching_in(&words_[kWindowWords], fingerprint)
                                                         << kWindowWords;
  }

  bool any_frozen() const {
    std::uint64_t all = 0;
    for (const std::uint64_t word : words_) all |= word;
    return SlotWord{all}.is_frozen();
  }

  bool any_tentative() const {
    return std::ranges::any_of(
        words_, [](std::uint64_t word) { return word != 0 && !SlotWord{word}.has_key(); });
  }

  /// An empty slot of the emptier window, in its main bucket if possible; none if the table must
  /// grow first.
  ///
  /// A table grows a little before it has to, unless a checkpoint is being loaded. Otherwise the
  /// same keys in another order could need more tables, for which a full node has no memory.
  rdma::RemoteAddress vacancy(const Key& key, const Heap& heap) const {
    constexpr int kSpareSlots = 2;
    const Positions empty = matching(0);
    const int in_first = std::popcount(empty & 0xffff);
    const int in_second = std::popcount(empty & 0xffff'0000);
    if (in_first + in_second <= kSpareSlots && (empty == 0 || !heap.is_reserve_waived())) return {};
    const bool second = in_second > in_first;
    const Positions chosen = empty & (second ? 0xffff'0000 : 0xffff);
    const bool main_comes_first = (key.hash >> (second ? 9 : 8) & 1) == 0;
    return slot_at(main_comes_first ? std::countr_zero(chosen) : 31 - std::countl_zero(chosen));
  }

 private:
  static constexpr std::size_t kWindowSize = 2 * kCacheLine;
  static constexpr std::size_t kWindowWords = kWindowSize / sizeof(SlotWord);

  static Positions matching_in(const std::uint64_t* window, std::uint8_t fingerprint) {
#ifdef __SSE2__
    // Narrows sixteen words to their lowest bytes, and compares those at once.
    const auto four = [window](std::size_t first) {
      const auto* const halves = reinterpret_cast<const float*>(window + first);
      const __m128 low = _mm_shuffle_ps(_mm_load_ps(halves), _mm_load_ps(halves + 4), 0x88);
      return _mm_and_si128(_mm_castps_si128(low), _mm_set1_epi32(0xff));
    };
    const __m128i fingerprints =
        _mm_packus_epi16(_mm_packs_epi32(four(0), four(4)), _mm_packs_epi32(four(8), four(12)));
    const __m128i wanted = _mm_set1_epi8(static_cast<char>(fingerprint));
    return static_cast<Positions>(_mm_movemask_epi8(_mm_cmpeq_epi8(fingerprints, wanted)));
#else
    Positions found = 0;
    for (std::size_t i = 0; i < kWindowWords; ++i) {
      found |= Positions{SlotWord{window[i]}.fingerprint() == fingerprint} << i;
    }
    return found;
#endif
  }

  std::array<rdma::RemoteAddress, 2> windows_;
  alignas(16) std::array<std::uint64_t, 2 * kWindowWords> words_;
};

}  // namespace pippin::kv
