#pragma once

#include <optional>

#include "apps/bench/hex_key.h"
#include "apps/ycsb/workload/zipf.h"

namespace pippin::bench {

/// Draws keys of `HexKey`: uniformly, or by Zipf's law with YCSB's skew of 0.99.
class KeyDraws {
 public:
  KeyDraws(std::uint64_t keys, bool is_zipfian, std::uint64_t seed) : keys_{keys}, random_{seed} {
    if (is_zipfian) zipf_.emplace(keys, 0.99, ycsb::Zipf::Form::kExact);
  }

  [[gnu::always_inline]] HexKey next() {
    return HexKey{zipf_ ? zipf_->draw(random_) : random_.below(keys_)};
  }

  ycsb::Random& random() { return random_; }

 private:
  std::uint64_t keys_;
  ycsb::Random random_;
  std::optional<ycsb::Zipf> zipf_;
};

}  // namespace pippin::bench
