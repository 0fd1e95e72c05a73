#pragma once

#include <cstdint>

namespace pippin::kv {

/// The state of a lock. The high 48 bits are a stamp. The low 16 bits count the readers, or are all
/// set while a writer holds the lock.
///
/// Every change increments the stamp, so no value recurs. A successful CAS therefore proves that
/// nothing has happened since the expected word was read. The fencing token of an acquisition is
/// the node's first token plus a stamp that the word has reached.
class LockWord {
 public:
  constexpr LockWord() = default;
  constexpr explicit LockWord(std::uint64_t bits) : bits_{bits} {}

  std::uint64_t bits() const { return bits_; }
  std::uint64_t stamp() const { return bits_ >> kHolderBits; }
  bool is_free() const { return holders() == 0; }
  bool admits(bool shared) const { return shared ? holders() < kWriter - 1 : is_free(); }

  /// Whether the stamp is so close to overflow that nobody may acquire the lock any more. The
  /// remaining stamps are for the current holders.
  bool is_worn_out() const { return stamp() >> 32 == 0xFFFF; }

  /// The word after an acquisition. If the lock does not admit the newcomer, this is a takeover:
  /// the current holders lose the lock.
  LockWord entered(bool shared) const {
    return followed_by(!shared ? kWriter : admits(shared) ? holders() + 1 : 1);
  }
  LockWord renewed() const { return followed_by(holders()); }
  /// A renewal that also sets `count` stamps aside, for the writers to whom the lock is handed.
  LockWord reserving(std::uint64_t count) const { return LockWord{bits_ + (count << kHolderBits)}; }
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
