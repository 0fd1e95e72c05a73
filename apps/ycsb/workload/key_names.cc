#include "apps/ycsb/workload/key_names.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace pippin::ycsb {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Writes the key prefix in front of the last `digits` bytes of a key, and stores the prefix's
/// offset in byte 0.
constexpr void add_prefix(std::size_t digits, char* bytes) {
  const std::size_t start = 1 + ShortKey::kMaxDigits - digits;
  std::copy(kKeyPrefix.begin(), kKeyPrefix.end(), bytes + start);
  bytes[0] = static_cast<char>(start);
}

/// The first eight bytes of a key, indexed by the key's number divided by 10^16. Entry 0 is all '0'
/// characters, because the position of its prefix depends on the lower digits.
constexpr auto kHeads = [] {
  std::array<std::array<char, 8>, 1000> heads{};
  heads[0].fill('0');
  for (std::size_t leading = 1; leading < heads.size(); ++leading) {
    std::size_t digits = 0;
    for (std::size_t rest = leading; rest != 0; rest /= 10) {
      heads[leading][7 - digits++] = static_cast<char>('0' + rest % 10);
    }
    add_prefix(16 + digits, heads[leading].data());
  }
  return heads;
}();

constexpr auto kPowersOfTen = [] {
  std::array<std::uint64_t, ShortKey::kMaxDigits + 1> powers{1};
  for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
  return powers;
}();

std::size_t count_digits(std::uint64_t number) {
  const std::size_t fewest = std::bit_width(number | 1) * 1233 >> 12;  // 1233 / 4096 is log10(2).
  return fewest + (number >= kPowersOfTen[fewest] ? 1 : 0);
}

/// The two ASCII digits of a number below 100.
std::uint16_t two_digits(std::uint16_t number) {
  const auto tens = static_cast<std::uint16_t>(number / 10);
  return static_cast<std::uint16_t>(0x3030 + tens + ((number - 10 * tens) << 8));
}

}  // namespace

KeyNames::KeyNames(bool hashed, std::size_t zero_padding)
    : hashed_{hashed},
      padding_{std::clamp<std::size_t>(zero_padding, 1, ShortKey::kMaxDigits)},
      extra_zeros_{std::max(zero_padding, padding_) - padding_} {}

std::size_t KeyNames::longest(std::size_t zero_padding) {
  return kKeyPrefix.size() + std::max(zero_padding, ShortKey::kMaxDigits);
}

void KeyNames::name(const Block<std::uint64_t>& records, Block<ShortKey>& keys) {
  numbers_ = records;
  run_vectorized([&] {
    if (hashed_) {
      for (std::uint64_t& number : numbers_) number = scramble(number);
    }
    split_numbers();
    spell_tails();
    assemble(keys);
  });
}

void KeyNames::split_numbers() {
  constexpr std::uint64_t kEightDigits = 100'000'000;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < kBlockSize; ++i) {
    const std::uint64_t upper = numbers_[i] / kEightDigits;
    const std::uint64_t leading = upper / kEightDigits;
    leading_[i] = static_cast<std::uint16_t>(leading);
    eights_[2 * i] = static_cast<std::uint32_t>(upper - leading * kEightDigits);
    eights_[2 * i + 1] = static_cast<std::uint32_t>(numbers_[i] - upper * kEightDigits);
  }
}

void KeyNames::spell_tails() {
  for (std::size_t i = 0; i < eights_.size(); ++i) {
    fours_[2 * i] = static_cast<std::uint16_t>(eights_[i] / 10'000);
    fours_[2 * i + 1] = static_cast<std::uint16_t>(eights_[i] % 10'000);
  }
  for (std::size_t i = 0; i < fours_.size(); ++i) {
    tails_[2 * i] = two_digits(fours_[i] / 100);
    tails_[2 * i + 1] = two_digits(fours_[i] % 100);
  }
}

void KeyNames::assemble(Block<ShortKey>& keys) const {
  const std::uint64_t least_unpadded = kPowersOfTen[std::max<std::size_t>(padding_ - 1, 16)];
#pragma GCC unroll 4
  for (std::size_t i = 0; i < kBlockSize; ++i) {
    char* const bytes = keys[i].bytes_.data();
    std::memcpy(bytes, kHeads[leading_[i]].data(), 8);
    std::memcpy(bytes + 8, &tails_[8 * i], 16);
    if (numbers_[i] >= least_unpadded) continue;  // True for 999 of 1,000 hashes.

    const std::size_t digits = count_digits(numbers_[i]);
    if (leading_[i] != 0) std::fill_n(bytes, 1 + ShortKey::kMaxSize - digits, '0');
    add_prefix(std::max(digits, padding_), bytes);
  }
}

std::string_view KeyNames::pad_into(const ShortKey& key, std::string& spare) const {
  return spare.assign(kKeyPrefix)
      .append(extra_zeros_, '0')
      .append(key.view().substr(kKeyPrefix.size()));
}

}  // namespace pippin::ycsb
