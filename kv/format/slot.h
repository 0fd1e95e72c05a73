#pragma once

#include <cstdint>

#include "base/fail.h"
#include "kv/format/chunk.h"
#include "rdma/batch.h"

namespace pippin::kv {

/// The word that an index keeps per key. From the lowest bit: 8 of fingerprint, 50 of `Chunk`, 2 of
/// state, 3 that depend on the state, and 1 that freezes the slot. An empty slot is 0.
class SlotWord {
 public:
  /// The state, and the bits that depend on it.
  using Marks = std::uint8_t;

  static constexpr Marks kPlain = 0;    ///< A committed record,
  static constexpr Marks kExpires = 4;  ///< and one with an expiry.

  /// Claimed by a writer of an absent key, or without a chunk, kept for its fingerprint. Readers
  /// ignore it.
  static constexpr Marks kTentative = 1;

  static constexpr Marks kIntent = 2;  ///< A record that locks its key for a transaction.
  static constexpr Marks kInner = 3;   ///< A node of a tree. The other bits are its shape.

  // Only in a cluster.
  static constexpr Marks kTombstone =
      8;  ///< The key is absent, but other copies may still have it.
  static constexpr Marks kLockRecord = 16;  ///< A record that locks its key for a transaction.

  static constexpr Marks kVoidLock = 24;  ///< See `cluster/claims.h`.

  constexpr SlotWord() = default;
  constexpr explicit SlotWord(std::uint64_t bits) : bits_{bits} {}
  SlotWord(std::uint8_t fingerprint, Chunk chunk, Marks marks = kPlain)
      : bits_{fingerprint | chunk.bits() << kChunkShift | std::uint64_t{marks} << kMarksShift} {}

  std::uint64_t bits() const { return bits_; }
  std::uint8_t fingerprint() const { return static_cast<std::uint8_t>(bits_); }
  Chunk chunk() const { return Chunk{bits_ % (std::uint64_t{1} << kMarksShift) >> kChunkShift}; }
  Marks marks() const { return (bits_ >> kMarksShift) % 32; }

  /// Whether it points to a record that is the key's value until a CAS on this slot says otherwise.
  bool is_plain() const { return bits_ - 1 < (std::uint64_t{1} << kMarksShift) - 1; }

  /// Whether it points to a record that holds the key, whether or not with its value.
  bool has_key() const { return (marks() & kTentative) == 0 && chunk(); }

  /// For a word that has a key: whether the record is a committed one.
  bool has_value() const { return (marks() & ~kExpires) == 0; }

  bool expires() const { return marks() == kExpires; }
  bool is_intent() const { return marks() == kIntent; }
  bool is_tombstone() const { return marks() == kTombstone; }
  bool is_lock_record() const { return marks() == kLockRecord || is_void_lock(); }
  bool is_void_lock() const { return marks() == kVoidLock; }
  bool is_inner() const { return (marks() & kInner) == kInner; }

  /// A frozen slot never changes again. Its part of the index is being replaced, or has been.
  bool is_frozen() const { return (bits_ & kFrozen) != 0; }
  SlotWord frozen() const { return SlotWord{bits_ | kFrozen}; }
  SlotWord thawed() const { return SlotWord{bits_ & ~kFrozen}; }

  SlotWord as_tombstone() const { return {fingerprint(), chunk(), kTombstone}; }
  SlotWord voided() const { return {fingerprint(), chunk(), kVoidLock}; }

  /// The same pointer, for another slot.
  SlotWord with_fingerprint(std::uint8_t fingerprint) const {
    return {fingerprint, chunk(), marks()};
  }

  bool operator==(const SlotWord&) const = default;

 private:
  static constexpr unsigned kChunkShift = 8;
  static constexpr unsigned kMarksShift = kChunkShift + Chunk::kBits;
  static constexpr std::uint64_t kFrozen = std::uint64_t{1} << 63;

  std::uint64_t bits_ = 0;
};

/// A slot, and what was read there.
struct SlotSnapshot {
  rdma::RemoteAddress slot;
  SlotWord word;
};

/// The commit point of every write: swings `slot` behind whatever `batch` already holds, and
/// returns the word that it found. Parks. Throws `Errc::kOutcomeUnknown` if the connection fails
/// meanwhile.
[[gnu::always_inline]] inline SlotWord commit(rdma::Batch& batch, rdma::RemoteAddress slot,
                                              SlotWord expected, SlotWord desired,
                                              bool hurries = false) {
  std::uint64_t found = 0;
  batch.compare_and_swap(slot, expected.bits(), desired.bits(), found);
  if (hurries) batch.hurry();
  try {
    batch.wait();
  } catch (const Error& error) {
    fail(Errc::kOutcomeUnknown, "the write may or may not have taken effect: {}", error.what());
  }
  return SlotWord{found};
}

/// Swings a slot in a way that changes no key's value, and returns whether it did. Parks.
inline bool try_swap(rdma::Connection& connection, SlotSnapshot seen, SlotWord desired) {
  return rdma::compare_and_swap(connection, seen.slot, seen.word.bits(), desired.bits()) ==
         seen.word.bits();
}

/// Freezes the slots from `first` on, of which `words` is a copy. Leaves in it what they hold for
/// good, thawed. Any number of clients may do so at once. Parks.
void freeze(rdma::Connection& connection, rdma::RemoteAddress first, std::span<SlotWord> words);

/// The slots in a local copy.
inline std::span<SlotWord> words_in(MutableBytes bytes) {
  return {reinterpret_cast<SlotWord*>(bytes.data()), bytes.size() / sizeof(SlotWord)};
}

}  // namespace pippin::kv
