#pragma once

#include <algorithm>
#include <bit>

#include <pippin/sched/time.h>

#include "rdma/verb.h"

namespace pippin::kv {

/// The state of a node's snapshot. From the lowest bit: 2 bits of phase, 3 that encode the gate's
/// time-out, 27 that number the attempts, and 32 with the client that takes the snapshot.
class SnapshotWord {
 public:
  enum class Phase : std::uint8_t {
    kNone,
    kPreparing,  ///< Cores keep their reclaimer rounds frequent, so that the gated phase is short.
    kGated,      ///< No new operation may begin.
    kLogging,
  };

  static constexpr unsigned kMostDoublings = 5;

  constexpr explicit SnapshotWord(std::uint64_t bits = 0) : bits_{bits} {}

  std::uint64_t bits() const { return bits_; }
  Phase phase() const { return static_cast<Phase>(bits_ % 4); }
  rdma::ClientId owner() const {
    return std::bit_cast<rdma::ClientId>(static_cast<std::uint32_t>(bits_ >> 32));
  }

  /// How long a core keeps its gate closed, before it aborts the snapshot.
  Duration timeout() const { return std::chrono::milliseconds{50} * (1U << (bits_ >> 2) % 8); }

  SnapshotWord in(Phase phase) const {
    return SnapshotWord{bits_ / 4 * 4 + static_cast<std::uint64_t>(phase)};
  }

  /// The word for the next attempt, in `Phase::kNone`.
  SnapshotWord followed_by(rdma::ClientId owner, unsigned doublings = 0) const {
    const auto number = static_cast<std::uint32_t>(bits_ / 32 * 32 + 32);
    return SnapshotWord{std::uint64_t{std::bit_cast<std::uint32_t>(owner)} << 32 | number |
                        std::min(doublings, kMostDoublings) << 2};
  }

  bool operator==(const SnapshotWord&) const = default;

 private:
  std::uint64_t bits_;
};

}  // namespace pippin::kv
