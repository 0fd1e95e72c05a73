#pragma once

#include <span>

#include "kv/access/lookup.h"
#include "kv/access/write.h"
#include "kv/access/write_step.h"

namespace pippin::kv {

/// The interface through which one attempt of a transaction reads keys, holds (locks) them, and
/// commits. Calls park, and the text of a key must outlive the locker. The destructor aborts the
/// attempt unless it has committed, and releases every key.
///
/// Whatever goes wrong, the worst result is that the attempt fails to commit. Another client may
/// abort the attempt at any time.
class Locker {
 public:
  /// A key's record, as far as a transaction needs it.
  struct Seen {
    std::uint64_t version = kAbsent;
    std::string value{};
    Expiry expiry = 0;
  };

  /// The new state of a held key. No `value` means that the key is erased.
  struct Change {
    std::uint32_t number;  ///< The number that `hold` returned for the key.
    std::optional<std::string_view> value;
    Expiry expiry = 0;
  };

  virtual ~Locker() = default;

  /// Reads a key without holding it. Returns nothing if another transaction holds the key and
  /// `on_conflict` says to give up. The result has the value only for `Part::kWhole`.
  virtual std::optional<Seen> look(std::string_view key, Part part, OnConflict on_conflict) = 0;

  /// Holds a key, and returns the number of the hold. Returns nothing if it gave up on a conflict,
  /// if the key's version is not `expected`, or if the attempt has already failed. Fills `seen`
  /// unless it is null. Several fibers may call this at once, each for a different key.
  virtual std::optional<std::uint32_t> hold(std::string_view key, OnConflict on_conflict,
                                            std::optional<std::uint64_t> expected, Seen* seen) = 0;

  /// Commits the changes, and leaves the other held keys as they are. Returns false if the attempt
  /// has failed instead.
  virtual bool commit(std::span<const Change> changes) = 0;

  /// Waits in the queues of the keys that are contended.
  virtual void take_turns(std::span<const std::string_view> /*keys*/) {}

  /// Reports that the attempt has failed because of a conflict on this key.
  virtual void note_conflict(std::string_view /*key*/) {}

  /// Whether the attempt failed because its own need for memory caused a garbage collection.
  virtual bool ran_short() const { return false; }

  /// Whether the memory for holding keys may come from the heap's reserve. An attempt that writes
  /// no value may use the reserve.
  Reserve reserve = Reserve::kKeep;
};

}  // namespace pippin::kv
