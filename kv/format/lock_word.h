#pragma once

#include <cstdint>

namespace pippin::kv {

/// Who holds a lock: 48 bits of stamp above 16 that count the readers, or are all set for a writer.
///
/// Every change raises the stamp, so no word recurs. A CAS that wins therefore proves that nothing
/// has happened since its word was seen, and the stamp of an entry, added to the node's first
/// token, is its fencing token.
class LockWord {
 public:
  constexpr LockWord() = default;
  constexpr explicit LockWord(std::uint64_t bits) : bits_{bits} {}

  std::uint64_t bits() const { return bits_; }
  std::uint64_t stamp() const { return bits_ >> kHolderBits; }
  bool is_free() const { return holders() == 0; }
  bool admits(bool shared) const { return shared ? holders() < kWriter - 1 : is_free(); }

  /// Close enough to the last stamp that only those inside may still use some.
  bool is_worn_out() const { return stamp() >> 32 == 0xFFFF; }

  /// If it does not admit the newcomer, the holders are thrown out.
  LockWord entered(bool shared) const {
    return followed_by(!shared ? kWriter : admits(shared) ? holders() + 1 : 1);
  }
  LockWord renewed() const { return followed_by(holders()); }
  LockWord left() const { return followed_by(holders() == kWriter ? 0 : holders() - 1); }

  bool operator==(const LockWord&) const = default;

 private:
  static constexpr unsigned kHolderBits = 16;
  static constexpr std::uint64_t kWriter = (std::uint64_t{1} << kHolderBits) - 1;

  std::uint64_t holders() const { return bits_ & kWriter; }
  LockWord followed_by(std::uint64_t holders) const {
    return LockWord{(stamp() + 1) << kHolderBits | holders};
  }

  std::uint64_t bits_ = 0;
};

}  // namespace pippin::kv
