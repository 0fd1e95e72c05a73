#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "apps/ycsb/workload/random.h"

namespace pippin::ycsb {

/// The sum of `k^-skew` for k from 1 to `items`, in constant time.
double zeta(std::uint64_t items, double skew);

/// Draws ranks below `items`, rank 0 being the most popular. Set-up and draws take constant time.
///
/// Ranks are grouped in bands, 32 to each power of two, within which popularity is nearly flat. A
/// draw picks a band from an alias table and a rank in it, then rejects just enough of a band's
/// later ranks to give it its slope. Only about one draw in fifty has to compute a power.
class Zipf {
 public:
  enum class Form {
    kExact,  ///< Rank r is drawn in proportion to `(r + 1)^-skew`.
    kYcsb,   ///< Gray's approximation, which YCSB uses: exact for two ranks, then an integral.
  };

  /// `items` is at most 2^38.
  Zipf(std::uint64_t items, double skew, Form form);

  std::uint64_t items() const { return items_; }

  std::uint64_t draw(Random& random) const {
    for (;;) {
      const std::uint64_t bits = random.bits();
      const Column& column = columns_[bits >> column_shift_];
      const Band& band = column.bands[static_cast<std::uint32_t>(bits) < column.threshold ? 0 : 1];
      const std::uint64_t rank = band.at(bits * kMixer >> 32);
      const auto chance = static_cast<std::uint16_t>(bits >> 32);
      if (chance < band.sure || chance < odds(band, rank)) [[likely]]
        return rank;
    }
  }

 private:
  static constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15;

  /// The ranks that have the same leading bits.
  struct Band {
    std::uint8_t leading_bits = 0;
    std::uint8_t narrowness = 32;  ///< The band is 2^32 ranks wide, shifted right by this.
    std::uint16_t sure = 0;        ///< A lower bound on `odds` for the band's ranks.

    /// The rank that lies `place` / 2^32 of the way through the band.
    std::uint64_t at(std::uint64_t place) const {
      return ((std::uint64_t{leading_bits} << 32) + place) >> narrowness;
    }
    std::uint64_t first() const { return at(0); }
    std::uint64_t last() const { return at(0xFFFF'FFFF); }
  };

  struct Column {
    std::uint32_t threshold = 0;  ///< How many of 2^32 draws of this column pick `bands[0]`.
    std::array<Band, 2> bands;
  };

  /// The popularity of `rank`, scaled so that the first rank of its band has 2^16.
  [[gnu::pure, gnu::noinline]] std::uint32_t odds(const Band& band, std::uint64_t rank) const;

  void fill_columns(std::vector<Band> bands, std::vector<double> weights);

  std::uint64_t items_;
  double skew_;
  Form form_;
  unsigned column_shift_ = 0;
  std::vector<Column> columns_;
};

}  // namespace pippin::ycsb
