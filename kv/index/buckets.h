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
#include "rdma/direct.h"

namespace pippin::kv {

/// A set of slots, by their positions in a bucket or in `Buckets`.
using Positions = std::uint32_t;

/// A local copy of one bucket.
struct Bucket {
  alignas(16) std::array<std::byte, kCacheLine> bytes;
};

/// The slots of one bucket, aligned to 16 bytes, that have this fingerprint.
[[gnu::always_inline]] inline Positions matching_in(const std::byte* bucket,
                                                    std::uint8_t fingerprint) {
#ifdef __SSE2__
  // Narrows eight words to their lowest bytes, and compares those at once.
  const auto four = [bucket](std::size_t first) {
    const auto* const halves = reinterpret_cast<const float*>(bucket) + 2 * first;
    const __m128 low = _mm_shuffle_ps(_mm_load_ps(halves), _mm_load_ps(halves + 4), 0x88);
    return _mm_and_si128(_mm_castps_si128(low), _mm_set1_epi32(0xff));
  };
  const __m128i equal =
      _mm_cmpeq_epi16(_mm_packs_epi32(four(0), four(4)), _mm_set1_epi16(fingerprint));
  return static_cast<Positions>(_mm_movemask_epi8(_mm_packs_epi16(equal, _mm_setzero_si128())));
#else
  Positions found = 0;
  for (std::size_t i = 0; i < kCacheLine / sizeof(SlotWord); ++i) {
    const SlotWord word{rdma::word_in_view(bucket + i * sizeof(SlotWord))};
    found |= Positions{word.fingerprint() == fingerprint} << i;
  }
  return found;
#endif
}

/// Which of a key's four buckets is its *home*: the one that an insert fills first, and that a
/// look-up reads first. The home is only a preference, and is no part of the stored format.
class Home {
 public:
  // An overflow bucket serves two windows, so it is chosen half as often as a main bucket. Nothing
  // here may branch, since the processor could not predict it.
  explicit Home(std::uint64_t hash)
      : hash_{hash},
        half_{hash_ >> 33 & 1},
        side_{hash_ >> 8 >> half_ & 1},
        is_overflow_{((hash_ >> 34 & 0xff) - 256 / 3) >> 63} {}

  bool is_in_second_half() const { return half_ != 0; }

  /// The bucket's slots in `Buckets`.
  Positions positions() const { return 0xffU << (16 * half_ + 8 * (side_ ^ is_overflow_)); }

  [[gnu::always_inline]] rdma::RemoteAddress in(Table table) const {
    const std::uint64_t groups = table.groups_per_half();
    const std::uint64_t group = groups * half_ + Table::group_of(hash_, half_ != 0, groups);
    return table.start() + group * Table::kGroupSize +
           (side_ + (side_ ^ is_overflow_)) * kCacheLine;
  }

 private:
  std::uint64_t hash_;
  std::uint64_t half_;
  std::uint64_t side_;  // Whether the window starts with the overflow bucket.
  std::uint64_t is_overflow_;
};

/// A local copy of every slot where one key may be. In each of the key's two groups, that is a
/// *window* of one main bucket and the overflow bucket.
class Buckets {
 public:
  Buckets(Table table, const Key& key) {  // NOLINT(*-init)
    const std::uint64_t groups = table.groups_per_half();
    const std::uint64_t first = Table::group_of(key.hash, false, groups);
    const std::uint64_t second = groups + Table::group_of(key.hash, true, groups);
    windows_ = {table.start() + first * Table::kGroupSize + (key.hash >> 8 & 1) * kCacheLine,
                table.start() + second * Table::kGroupSize + (key.hash >> 9 & 1) * kCacheLine};
  }

  void prefetch_on(const rdma::Connection& connection) const {
    for (const rdma::RemoteAddress window : windows_)
      connection.prefetch_ends({window, kWindowSize});
  }

  /// Fills the copy in two steps, with a wait for `reads` in between.
  [[gnu::always_inline]] void request(rdma::BorrowedReads& reads) {
    const MutableBytes copy = mutable_bytes_of(words_);
    views_ = {reads.read(windows_[0], copy.first<kWindowSize>()),
              reads.read(windows_[1], copy.last<kWindowSize>())};
  }
  [[gnu::always_inline]] void keep(rdma::BorrowedReads& reads) {
    const MutableBytes copy = mutable_bytes_of(words_);
    reads.keep(views_[0], copy.first<kWindowSize>());
    reads.keep(views_[1], copy.last<kWindowSize>());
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
    Positions found = 0;
    for (std::size_t bucket = 0; bucket < 4; ++bucket)
      found |= matching_in(&bytes_of(words_)[bucket * kCacheLine], fingerprint) << 8 * bucket;
    return found;
  }

  bool any_frozen() const {
    std::uint64_t all = 0;
    for (const std::uint64_t word : words_) all |= word;
    return SlotWord{all}.is_frozen();
  }

  bool any_tentative() const {
    return std::ranges::any_of(words_, [](std::uint64_t word) {
      return SlotWord{word}.chunk() && !SlotWord{word}.has_key();
    });
  }

  /// An empty slot; none if the table must grow first.
  ///
  /// The home's window is preferred until it is nearly full. Over nine keys in ten are then at
  /// home, and a table grows at about 75% of its slots. With `packs_tightly` the emptier window
  /// always wins, which fills over 90% of the slots but leaves most keys away from home.
  SlotSnapshot vacancy(const Key& key, bool packs_tightly) const {
    constexpr int kNearlyFull = 2;
    const Home home{key.hash};
    const Positions empty = matching(0);
    if (empty == 0) return {};
    const Positions own = empty & (home.is_in_second_half() ? 0xffff'0000 : 0xffff);
    const int in_own = std::popcount(own);
    const int in_other = std::popcount(empty) - in_own;
    const bool goes_away = packs_tightly || in_own == 0
                               ? in_other > in_own
                               : in_own <= kNearlyFull && in_other >= in_own + 2;
    Positions chosen = goes_away ? empty & ~own : own;
    if (!packs_tightly && (chosen & home.positions()) != 0) {
      chosen &= home.positions();
    } else {
      // Take the emptier bucket. Packing tightly takes the main one, to spare the shared overflow.
      const Positions low = chosen & 0x00ff'00ff;
      const bool main_is_low = (key.hash >> (chosen > 0xffff ? 9 : 8) & 1) == 0;
      const bool takes_low = packs_tightly ? low == chosen || (main_is_low && low != 0)
                                           : 2 * std::popcount(low) >= std::popcount(chosen);
      chosen = takes_low ? low : chosen & ~low;
    }
    // Start anywhere in the bucket, so that concurrent inserts seldom choose the same slot.
    const Positions later = chosen & (0xffU << (key.hash >> 42) % 8 & 0xff) * 0x0101'0101;
    const int position = std::countr_zero(later != 0 ? later : chosen);
    return {slot_at(position), word_at(position)};
  }

 private:
  static constexpr std::size_t kWindowSize = 2 * kCacheLine;
  static constexpr std::size_t kWindowWords = kWindowSize / sizeof(SlotWord);

  std::array<const std::byte*, 2> views_;
  std::array<rdma::RemoteAddress, 2> windows_;
  alignas(16) std::array<std::uint64_t, 2 * kWindowWords> words_;
};

}  // namespace pippin::kv
