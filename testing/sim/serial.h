#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "testing/history/history.h"

// A checker of strict serializability, for histories with transactions, expiry and eviction. It
// searches for an order, and so suits the short histories of the simulator.
namespace pippin::sim {

/// What one call read from a key and wrote to it. A value is represented by the unique name of the
/// write that stored it.
struct Access {
  enum class Test : std::uint8_t { kNone, kEquals, kDiffers, kPresent };
  enum class Effect : std::uint8_t { kNone, kSet, kSetValueOnly, kSetExpiryOnly };

  std::string key;
  Test test = Test::kNone;
  check::Value seen{};
  Effect effect = Effect::kNone;
  check::Value written{};
  std::uint64_t expiry = 0;  ///< In milliseconds of calendar time; 0 for never.
};

/// A call that takes effect at one moment. Each key appears at most once in `accesses`.
struct AtomicCall {
  std::vector<Access> accesses;
  check::Moment began = 0;
  check::Moment ended = check::kUnanswered;
  std::uint64_t began_ms = 0;
  std::uint64_t ended_ms = UINT64_MAX;
  /// The calls of one pipeline have the same number, which is not 0. They take effect in the order
  /// in which they are listed.
  std::uint64_t pipeline = 0;
  /// A dump leaves out the keys that have expired by its moment, but does not remove them. A
  /// transaction that read such a key in time may still commit afterwards.
  bool is_dump = false;
};

/// A cluster's dump reads the primaries, so it may show a write of unknown outcome that a fail-over
/// then drops. This removes such observations.
std::vector<AtomicCall> without_dumped_doubts(std::vector<AtomicCall> atomic_calls);

/// A dump shows the store as if each undecided transaction had aborted. If such a transaction
/// commits after all, a key that it only read may have changed since, and the dump shows that
/// change without the transaction. This makes each dump's read of such a key a call of its own.
std::vector<AtomicCall> allowing_for_undecided(std::vector<AtomicCall> atomic_calls);

/// Looks for an order of the calls, each taking effect between its beginning and its end, that
/// explains what they saw. All keys start absent. Returns an empty string if there is such an
/// order, and otherwise whole lines that say where every order fails. If the store `evicts`, a key
/// may vanish at any time.
std::string refute_serial_order(const std::vector<AtomicCall>& atomic_calls, bool evicts);

}  // namespace pippin::sim
