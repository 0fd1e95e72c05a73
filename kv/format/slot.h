#pragma once

#include <cstdint>

#include "base/fail.h"
#include "kv/format/chunk.h"
#include "rdma/batch.h"

namespace pippin::kv {

/// In a cluster: what the slot of a lock record says about the transaction. A slot's state only
/// ever rises. See `kv/cluster/client/lock_records.h`.
enum class LockState : std::uint8_t {
  kNone = 0,  ///< The slot has no lock record.
  kPending = 12,
  kCommitted = 16,
  kErased = 20,  ///< Committed, and the key has been erased since.
  kAborted = 24,
};

/// The word that an index keeps per key. From the lowest bit: 8 of fingerprint, 49 of `Chunk`, 1
/// for `is_reused`, 2 of state, 3 that depend on the state, and 1 that freezes the slot. A slot
/// that was never used is 0.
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

  /// Only in a cluster: the key is absent, but other copies may still have it. A cluster also uses
  /// the values of `LockState` as marks.
  static constexpr Marks kTombstone = 8;

  static constexpr Marks marks_of(LockState state) { return static_cast<Marks>(state); }

  constexpr SlotWord() = default;
  constexpr explicit SlotWord(std::uint64_t bits) : bits_{bits} {}
  SlotWord(std::uint8_t fingerprint, Chunk chunk, Marks marks = kPlain)
      : bits_{fingerprint | chunk.bits() << kChunkShift | std::uint64_t{marks} << kMarksShift} {}

  std::uint64_t bits() const { return bits_; }
  std::uint8_t fingerprint() const { return static_cast<std::uint8_t>(bits_); }
  Chunk chunk() const { return Chunk{bits_ % kReused >> kChunkShift}; }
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
  bool is_lock_record() const { return marks() > kTombstone && (marks() & kInner) == 0; }
  LockState lock_state() const { return is_lock_record() ? LockState{marks()} : LockState::kNone; }
  bool is_inner() const { return (marks() & kInner) == kInner; }

  /// A frozen slot never changes again. Its part of the index is being replaced, or has been.
  bool is_frozen() const { return (bits_ & kFrozen) != 0; }
  SlotWord frozen() const { return SlotWord{bits_ | kFrozen}; }
  SlotWord thawed() const { return SlotWord{bits_ & ~kFrozen}; }

  /// In the hash index: whether the slot may have held another key since its table was built.
  bool is_reused() const { return (bits_ & kReused) != 0; }
  SlotWord as_reused(bool is_reused) const {
    return SlotWord{is_reused ? bits_ | kReused : bits_ & ~kReused};
  }

  SlotWord as_tombstone() const { return SlotWord{0, chunk(), kTombstone}.in_place_of(*this); }
  SlotWord as_lock(LockState state) const {
    return SlotWord{0, chunk(), marks_of(state)}.in_place_of(*this);
  }

  /// The same chunk and marks, for the slot that holds `old` of the same key.
  SlotWord in_place_of(SlotWord old) const {
    constexpr std::uint64_t kOfSlot = kReused | 0xff;
    return SlotWord{(thawed().bits_ & ~kOfSlot) | (old.bits_ & kOfSlot)};
  }

  /// The same chunk and marks, for a slot with another fingerprint.
  SlotWord with_fingerprint(std::uint8_t fingerprint) const {
    return {fingerprint, chunk(), marks()};
  }

  bool operator==(const SlotWord&) const = default;

 private:
  static constexpr unsigned kChunkShift = 8;
  static constexpr std::uint64_t kReused = std::uint64_t{1} << (kChunkShift + Chunk::kBits);
  static constexpr unsigned kMarksShift = kChunkShift + Chunk::kBits + 1;
  static constexpr std::uint64_t kFrozen = std::uint64_t{1} << 63;

  std::uint64_t bits_ = 0;
};

/// A slot, and what was read there.
struct SlotSnapshot {
  rdma::RemoteAddress slot;
  SlotWord word;
};

/// Every write commits through this function. `swap` sends the compare-and-swap (CAS) that is the
/// commit point, and its result is returned. If the connection fails meanwhile, this throws
/// `Errc::kOutcomeUnknown`.
template <class SendSwap>
[[gnu::always_inline]] inline auto commit_by(SendSwap swap) {
  try {
    return swap();
  } catch (const Error& error) {
    fail(Errc::kOutcomeUnknown, "the write may or may not have taken effect: {}", error.what());
  }
}

/// Commits by a CAS of `slot` after the verbs already in `batch`, and returns the word that the CAS
/// found. The slot must have just been read, so that a local fabric has it in the cache. Parks.
inline SlotWord commit(rdma::Batch& batch, rdma::RemoteAddress slot, SlotWord expected,
                       SlotWord desired) {
  std::uint64_t found = 0;
  batch.compare_and_swap(slot, expected.bits(), desired.bits(), found);
  batch.hurry();
  commit_by([&batch] { batch.wait(); });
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
