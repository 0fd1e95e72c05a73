#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <array>
#include <bit>

#include "base/random.h"
#include "kv/index/slot.h"
#include "kv/key.h"

namespace pippin::kv {

/// A local copy of every slot where one key may be.
///
/// A bucket is a cache line: a header word, reserved for growth, and seven slots. A group is two
/// main buckets with a shared overflow bucket between them, so a main bucket and its overflow are
/// one window of 128 bytes. A key has a window in each of two groups.
class Buckets {
 public:
  static constexpr std::size_t kGroupSize = 3 * kCacheLine;
  static constexpr std::size_t kSlotsPerGroup = 21;

  /// A set of positions in the copy.
  using Positions = std::uint32_t;
  static constexpr Positions kSlots = 0xfefe'fefe;  ///< All but the headers.

  /// Never 0, which empty slots have.
  static std::uint8_t fingerprint_of(const Key& key) {
    return std::max(static_cast<std::uint8_t>(key.hash), std::uint8_t{1});
  }

  /// Chooses the key's windows in a table of at least two groups.
  Buckets(rdma::RemoteAddress table, std::uint64_t groups, const Key& key) {  // NOLINT(*-init)
    const std::uint64_t first = scale_to(key.hash, groups);
    std::uint64_t second = scale_to(key.hash * 0x9e3779b97f4a7c15, groups - 1);
    second += second >= first ? 1 : 0;
    windows_ = {table + first * kGroupSize + (key.hash >> 8 & 1) * kCacheLine,
                table + second * kGroupSize + (key.hash >> 9 & 1) * kCacheLine};
  }

  /// Queues the READs that fill the copy.
  void read(rdma::Batch& batch) {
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
    return (matching_in(words_.data(), fingerprint) |
            matching_in(&words_[kWindowWords], fingerprint) << kWindowWords) &
           kSlots;
  }

  /// An empty slot of the emptier window, in its main bucket if possible; none if both are full.
  rdma::RemoteAddress vacancy(rdma::RemoteAddress table) const {
    const Positions empty = matching(0);
    if (empty == 0) return {};
    const bool second = std::popcount(empty & 0xffff'0000) > std::popcount(empty & 0xffff);
    const Positions chosen = empty & (second ? 0xffff'0000 : 0xffff);
    const bool main_comes_first =
        (windows_[second ? 1 : 0].offset - table.offset) % kGroupSize == 0;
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
