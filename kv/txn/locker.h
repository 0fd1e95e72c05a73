#pragma once

#include <span>

#include "kv/access/lookup.h"
#include "kv/access/write.h"
#include "kv/access/write_step.h"

namespace pippin::kv {

/// How one run of a transaction reads keys, holds them and commits. Calls park, and the text of a
/// key must outlive the locker. Its end aborts the run, unless that has committed, and lets go of
/// every key.
///
/// Whatever goes wrong, the run can only fail to commit; another may abort it at any time.
class Locker {
 public:
  /// A key's record, as far as a transaction needs it.
  struct Seen {
    std::uint64_t version = kAbsent;
    std::string value{};
    Expiry expiry = 0;
  };

  /// What a key that is held is to become.
  struct Change {
    std::uint32_t number;  ///< As `hold` gave it.
    std::optional<std::string_view> value;
    Expiry expiry = 0;
  };

  virtual ~Locker() = default;

  /// None if it has given way. It has the value only for `Part::kWhole`.
  virtual std::optional<Seen> look(std::string_view key, Part part, OnConflict on_conflict) = 0;

  /// Returns the number of the hold, or none if it has given way, the key has not the `expected`
  /// version, or the run is lost. Fills `seen`, if there is one. Several fibers may call it at
  /// once, each for another key.
  virtual std::optional<std::uint32_t> hold(std::string_view key, OnConflict on_conflict,
                                            std::optional<std::uint64_t> expected, Seen* seen) = 0;

  /// Makes the changes, and keeps the other keys as they are. Returns false if the run was lost.
  virtual bool commit(std::span<const Change> changes) = 0;

  /// Waits in the queues of the keys that are contended.
  virtual void take_turns(std::span<const std::string_view> /*keys*/) {}

  /// The run is lost because of this key.
  virtual void note_conflict(std::string_view /*key*/) {}

  /// Whether the run was lost to a collection that its own need of memory has caused.
  virtual bool ran_short() const { return false; }

  /// For the memory by which it holds keys. A run that writes no value may use the reserve.
  Reserve reserve = Reserve::kKeep;
};

}  // namespace pippin::kv
