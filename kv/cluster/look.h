#pragma once

#include "kv/client.h"
#include "kv/index/writing.h"

namespace pippin::kv::cluster {

/// What one replica holds for a key, and the CAS that replaces exactly that. It keeps a pin from
/// `take` to `let_go`, so an equal word proves that the slot has not changed. Calls park.
class Look {
 public:
  Look(Client& client, const Key& key)
      : client_{client},
        key_{key},
        probe_{client.connection()},
        draft_{client.connection(), client.heap()} {}

  void take(Part part);

  // What was seen. It can still be read after `let_go`.

  bool has_slot() const { return has_slot_; }
  SlotWord word() const { return has_slot_ ? probe_.word : SlotWord{}; }
  bool is_live() const { return has_slot_ && !probe_.word.is_buried(); }
  RecordView record() const { return probe_.record.view(); }
  std::uint64_t version() const { return has_slot_ ? record().header().version() : kAbsent; }
  bool is_settled() const {
    return has_slot_ && record().header().is_settled() && !word().is_void_claim();
  }
  bool has_expired() const {
    return word().expires() && client_.workplace().finder.has_expired(record().expiry());
  }

  // Each returns whether it has made its change; if not, look again after `do_chores`. What was
  // seen is then no longer to be read. They throw `Errc::kOutcomeUnknown` as `commit` does.

  bool put(const RecordContents& contents);
  bool bury();
  bool void_claim();
  bool remove();

  /// Unless its slot is frozen. Never changes what the key holds.
  void mark_settled();

  void let_go() { pin_.reset(); }

  /// Gets the memory, or makes the way, that a change has lacked. Call while holding no pin on any
  /// node. Throws as `Heap::allocate`.
  void do_chores(Reserve reserve = Reserve::kKeep);

  /// Whether `do_chores` would need memory.
  bool needs_memory() const { return is_blocked_ || lacks_bytes_ != 0; }

  /// For the next `put`.
  void take_room_from(Reservation& room) { draft_.take_from(room); }

 private:
  bool can_change();
  void note_commit(SlotWord old, SlotWord next);

  Client& client_;
  const Key& key_;
  std::optional<Heap::Pin> pin_;
  Probe probe_;
  Draft draft_;
  WayMaker way_maker_;
  bool has_slot_ = false;
  bool is_blocked_ = false;
  bool is_gated_ = false;
  bool has_emptied_ = false;
  std::size_t lacks_bytes_ = 0;
  unsigned failures_ = 0;
};

}  // namespace pippin::kv::cluster
