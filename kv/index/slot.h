#pragma once

#include <cstdint>

#include "base/fail.h"
#include "kv/heap/chunk.h"
#include "rdma/batch.h"

namespace pippin::kv {

/// The word that an index keeps per key. From the lowest bit: 8 of fingerprint, 50 of `Chunk`, 3 of
/// state and 3 spare. An empty slot is 0.
class SlotWord {
 public:
  enum class State : std::uint8_t {
    kCommitted,
    kTentative,  ///< Claimed by a writer of an absent key. Readers ignore it.
  };

  constexpr SlotWord() = default;
  constexpr explicit SlotWord(std::uint64_t bits) : bits_{bits} {}
  SlotWord(std::uint8_t fingerprint, Chunk chunk, State state = State::kCommitted)
      : bits_{fingerprint | chunk.bits() << kChunkShift |
              static_cast<std::uint64_t>(state) << kStateShift} {}

  std::uint64_t bits() const { return bits_; }
  std::uint8_t fingerprint() const { return static_cast<std::uint8_t>(bits_); }
  Chunk chunk() const { return Chunk{bits_ % (std::uint64_t{1} << kStateShift) >> kChunkShift}; }
  State state() const { return static_cast<State>((bits_ >> kStateShift) % 8); }
  bool is_committed() const { return bits_ != 0 && state() == State::kCommitted; }

  bool operator==(const SlotWord&) const = default;

 private:
  static constexpr unsigned kChunkShift = 8;
  static constexpr unsigned kStateShift = kChunkShift + Chunk::kBits;

  std::uint64_t bits_ = 0;
};

/// The commit point of every write: swings `slot` behind whatever `batch` already holds, and
/// returns the word that it found. Parks. Throws `Errc::kOutcomeUnknown` if the connection fails
/// meanwhile.
[[gnu::always_inline]] inline SlotWord commit(rdma::Batch& batch, rdma::RemoteAddress slot,
                                              SlotWord expected, SlotWord desired) {
  std::uint64_t found = 0;
  batch.compare_and_swap(slot, expected.bits(), desired.bits(), found);
  try {
    batch.wait();
  } catch (const Error& error) {
    fail(Errc::kOutcomeUnknown, "the write may or may not have taken effect: {}", error.what());
  }
  return SlotWord{found};
}

}  // namespace pippin::kv
