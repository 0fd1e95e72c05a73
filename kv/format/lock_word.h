#pragma once

#include <cstdint>

namespace pippin::kv {

/// The word that says which name an entry of the lock table belongs to. The high 48 bits are the
/// name's hash, or 0 for none. The low 16 bits count the word's changes, so that a client which has
/// stalled cannot change a word that has meanwhile gone and come back.
class NameWord {
 public:
  using Hash = std::uint64_t;
  static constexpr Hash kNone = 0;
  static constexpr unsigned kCountBits = 16;

  constexpr NameWord() = default;

  std::uint64_t bits() const { return bits_; }
  Hash hash() const { return bits_ >> kCountBits; }

  NameWord followed_by(Hash name) const {
    NameWord next;
    next.bits_ = name << kCountBits | static_cast<std::uint16_t>(bits_ + 1);
    return next;
  }

 private:
  std::uint64_t bits_ = 0;
};

/// The state of a lock. The high 48 bits are a stamp. The low 16 bits count the readers, or say
/// that a writer holds the lock, or that a client is claiming the entry for a name.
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
  bool admits(bool shared) const { return shared ? holders() < kClaimed - 1 : is_free(); }
  bool is_claimed() const { return holders() == kClaimed; }

  /// Whether the stamp is so close to overflow that nobody may acquire the lock any more. The
  /// remaining stamps are for the current holders.
  bool is_worn_out() const { return stamp() >> 32 == 0xFFFF; }

  /// The word after an acquisition, which the lock must admit.
  LockWord entered(bool shared) const { return followed_by(shared ? holders() + 1 : kWriter); }

  /// The word during a claim. Any holders lose the lock.
  LockWord claimed() const { return followed_by(kClaimed); }
  LockWord renewed() const { return followed_by(holders()); }
  /// A renewal that also sets `count` stamps aside, for the writers to whom the lock is handed.
  LockWord reserving(std::uint64_t count) const { return LockWord{bits_ + (count << kHolderBits)}; }
  LockWord left() const { return followed_by(holders() >= kClaimed ? 0 : holders() - 1); }

  /// A free lock's word with this stamp.
  static LockWord free_at(std::uint64_t stamp) { return LockWord{stamp << kHolderBits}; }

  bool operator==(const LockWord&) const = default;

 private:
  static constexpr unsigned kHolderBits = 16;
  static constexpr std::uint64_t kWriter = (std::uint64_t{1} << kHolderBits) - 1;
  static constexpr std::uint64_t kClaimed = kWriter - 1;

  std::uint64_t holders() const { return bits_ & kWriter; }
  LockWord followed_by(std::uint64_t holders) const {
    return LockWord{(stamp() + 1) << kHolderBits | holders};
  }

  std::uint64_t bits_ = 0;
};

}  // namespace pippin::kv
