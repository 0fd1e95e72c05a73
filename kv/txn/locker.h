#pragma once

#include <span>

#include "kv/access/lookup.h"
#include "kv/access/write.h"
#include "kv/access/write_step.h"
#include "kv/format/change.h"
#include "kv/txn/commit_stamps.h"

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

    /// The record's word, if the key was found unlocked, and on a single node its slot.
    SlotSnapshot found{};
    /// On a single node: the epoch of the look-up. While it lasts, the word's chunk is not reused.
    Epochs::Epoch epoch = 0;
  };

  virtual ~Locker() = default;

  /// Reads a key without holding it. `on_conflict` must not be `kGiveUp`.
  virtual Seen look(std::string_view key, OnConflict on_conflict) = 0;

  /// Whether the key still has the state that `look` has returned, and no other attempt holds it.
  virtual bool is_unchanged(std::string_view key, const Seen& seen) = 0;

  /// A cheaper `is_unchanged`, which may also say no for a key that is unchanged.
  virtual bool is_in_place(const Seen& /*seen*/) { return false; }

  /// Reads a record that a transaction has replaced, if its memory has not been reused yet.
  virtual std::optional<Seen> look_back(std::string_view key, const StampEntry& entry) = 0;

  /// Holds a key. Returns false if it gave up on a conflict, if the key's state is not `expected`,
  /// or if the attempt has already failed. Fills `seen`. Each pointer may be null. Several fibers
  /// may call this at once, each for a different key.
  virtual bool hold(std::string_view key, OnConflict on_conflict, const Seen* expected,
                    Seen* seen) = 0;

  /// Names the changes that `commit` will make, sorted by key. They must outlive the locker. Call
  /// it once, as early as they are known. It never parks.
  void propose(std::span<const Change> changes) { changes_ = changes; }

  /// Commits the changes, whose keys must be held, and leaves the other held keys as they are.
  /// Returns false if the attempt has failed instead. `stamp` comes from `stamps()`.
  virtual bool commit(std::optional<CommitStamps::Stamp> stamp) = 0;

  /// The store's commit stamps, or null if they are out of reach. The result is the same for the
  /// locker's whole life, unless it is null. It never parks.
  virtual CommitStamps* stamps() = 0;

  /// Waits in the queues of the keys that are contended.
  virtual void take_turns(std::span<const std::string_view> keys) = 0;

  /// Reports that the attempt has failed because of a conflict on this key.
  virtual void note_conflict(std::string_view key) = 0;

  /// Whether the attempt failed because its own need for memory caused a garbage collection.
  virtual bool ran_short() const { return false; }

  /// Whether the memory for holding keys may come from the heap's reserve. An attempt that writes
  /// no value may use the reserve.
  Reserve reserve = Reserve::kKeep;

 protected:
  /// `look_back` on the node that has the key.
  static std::optional<Seen> read_replaced(rdma::Connection& connection, const Key& key,
                                           const StampEntry& entry);

  std::span<const Change> changes_;
};

}  // namespace pippin::kv
