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

  static constexpr Marks kPlain = 0;    ///< A committed record without an expiry.
  static constexpr Marks kExpires = 4;  ///< A committed record with an expiry.

  /// With a chunk: an insert of an absent key that is not yet confirmed. Without a chunk: an
  /// emptied slot that keeps its fingerprint. Readers ignore both.
  static constexpr Marks kTentative = 1;

  static constexpr Marks kIntent = 2;  ///< A record that locks its key for a transaction.
  static constexpr Marks kInner = 3;   ///< A node of a tree. The other bits are its shape.

  // Only in a cluster.
  static constexpr Marks kTombstone =
      8;  ///< The key is absent, but other copies may still have it.
  static constexpr Marks kLockRecord = 16;  ///< A record that locks its key for a transaction.

  /// A primary lock that was made void: see `kv/cluster/client/lock_records.h`.
  static constexpr Marks kVoidLock = 24;

  constexpr SlotWord() = default;
  constexpr explicit SlotWord(std::uint64_t bits) : bits_{bits} {}
  SlotWord(std::uint8_t fingerprint, Chunk chunk, Marks marks = kPlain)
      : bits_{fingerprint | chunk.bits() << kChunkShift | std::uint64_t{marks} << kMarksShift} {}

  std::uint64_t bits() const { return bits_; }
  std::uint8_t fingerprint() const { return static_cast<std::uint8_t>(bits_); }
  Chunk chunk() const { return Chunk{bits_ % (std::uint64_t{1} << kMarksShift) >> kChunkShift}; }
  Marks marks() const { return (bits_ >> kMarksShift) % 32; }

  /// Whether the slot is not frozen and points to a committed record without an expiry. That record
  /// stays the key's value until a CAS changes this slot.
  bool is_plain() const { return bits_ - 1 < (std::uint64_t{1} << kMarksShift) - 1; }

  /// Whether the word points to a record of any kind, and is not tentative. The record need not
  /// hold the key's value: it may be an intent, a tombstone or a lock record.
  bool has_key() const { return (marks() & kTentative) == 0 && chunk(); }

  /// Whether the record is a committed value. Meaningful only if `has_key()`.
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

  /// The same chunk and marks, for a slot with another fingerprint.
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

/// The commit point of every write: adds a compare-and-swap (CAS) of `slot` after the verbs already
/// in `batch`, and returns the word that the CAS found. Parks. Throws `Errc::kOutcomeUnknown` if
/// the connection fails meanwhile.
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

/// A CAS on a slot that changes no key's value. Returns whether it succeeded. Parks.
inline bool try_swap(rdma::Connection& connection, SlotSnapshot seen, SlotWord desired) {
  return rdma::compare_and_swap(connection, seen.slot, seen.word.bits(), desired.bits()) ==
         seen.word.bits();
}

/// Freezes the slots that start at `first`. `words` is a local copy of them; on return it has their
/// final contents, without the frozen bit. Any number of clients may freeze the same slots at once.
/// Parks.
void freeze(rdma::Connection& connection, rdma::RemoteAddress first, std::span<SlotWord> words);

/// The slots in a local copy.
inline std::span<SlotWord> words_in(MutableBytes bytes) {
  return {reinterpret_cast<SlotWord*>(bytes.data()), bytes.size() / sizeof(SlotWord)};
}

}  // namespace pippin::kv
