#pragma once

#include "kv/access/lookup.h"

namespace pippin::kv {

/// What follows every commit: logs it for a snapshot, and retires the old record. Call it under the
/// commit's `Pin`. `old` is empty if the key had no slot.
[[gnu::always_inline]] inline void note_commit(Context& context, SlotWord old, SlotWord next) {
  context.heap.reclaimer().note_commit(context.store.number, old, next);
  if (old.chunk() && old.chunk() != next.chunk()) context.heap.reclaimer().retire(old.chunk());
}

/// The one way in which a key's slot is changed, by a plain write, a transaction or a replicator:
///
///  1. `find` pins the epoch and reads the slot.
///  2. `draft` builds the new record in local memory.
///  3. `commit` writes the record and swaps the slot by CAS, or links a slot if the key has none.
///     Then it retires the old record and updates the address cache.
///
/// If step 2 or 3 fails, the caller calls `prepare_retry` and starts again. The pin lasts from step
/// 1 until then, so an equal word proves that the slot has not changed. Calls park, and the ones
/// that commit throw `Errc::kOutcomeUnknown` if the connection fails meanwhile.
class WriteStep {
 public:
  enum class Result {
    kCommitted,
    kLost,  ///< Another client came first. If the key had a slot, `probe().word` is the winner's.
    kBlocked,  ///< The index must grow first, which `prepare_retry` sees to.
  };

  enum class Mode {
    kPlain,

    kIntent,  ///< The draft is an intent. That changes no value, and keeps the old record alive.
  };

  WriteStep(Context& context, const Key& key,
            RecordCopy::Needed record_needed = RecordCopy::Needed::kWhilePinned)
      : context_{context},
        key_{key},
        probe_{context.connection, record_needed},
        draft_{context.connection, context.heap} {}

  /// Pins the epoch, unless the step has a pin.
  [[gnu::always_inline]] const Pin& pin() {
    if (!pin_) pin_.emplace(context_.heap.reclaimer());
    return *pin_;
  }
  bool has_stale_pin() const { return pin_ && pin_->is_stale(context_.heap.reclaimer()); }

  /// Call before any wait, which would otherwise hold up reclamation. The probe's slot and word can
  /// still be read.
  void unpin() { pin_.reset(); }

  /// As `find_committed`. Call `pin` first.
  [[gnu::always_inline]] Found find(Part part, OnConflict on_conflict = OnConflict::kWait) {
    generation_ = context_.heap.reclaimer().generation();
    const Found found = find_committed(context_, key_, part, probe_, pin_, on_conflict);
    has_slot_ = found == Found::kPresent;
    return found;
  }

  /// As `find_without_waiting`.
  [[gnu::always_inline]] Found find_at_once(Part part) {
    generation_ = context_.heap.reclaimer().generation();
    const Found found = find_without_waiting(context_, key_, part, probe_, pin());
    has_slot_ = found == Found::kPresent;
    return found;
  }

  /// Takes the place of `find`, for a slot that the caller knows to be valid under `pin()`.
  void assume(SlotSnapshot seen) {
    generation_ = context_.heap.reclaimer().generation();
    probe_.slot = seen.slot;
    probe_.word = seen.word;
    has_slot_ = true;
  }

  /// Takes the place of `find` for a blind write, if the address cache has a word to try the CAS
  /// against. That word may be long gone, so a CAS that loses says nothing about when the winner
  /// came. Call `pin` first. Never parks.
  [[gnu::always_inline]] bool guess() {
    const SlotSnapshot known = context_.addresses.guess(key_);
    if (!known.slot) return false;
    assume(known);
    return true;
  }

  /// Never parks. Returns false if the core has no memory at hand.
  [[gnu::always_inline]] bool draft(const RecordContents& contents) {
    if (draft_.try_fill(contents)) [[likely]]
      return true;
    lacks_bytes_ = static_cast<std::uint32_t>(contents.size());
    return false;
  }

  /// Whether the last draft can be committed again after a loss.
  bool has_draft() const { return draft_.is_valid(); }
  RecordView drafted_record() const { return draft_.record(); }

  /// After `Result::kCommitted`, the probe has the key's slot and its new word.
  [[gnu::always_inline]] Result commit(Mode mode = Mode::kPlain) {
    if (!has_slot_) return link(mode);
    const SlotSnapshot old = probe_.snapshot();
    if (old.word.is_frozen()) [[unlikely]]
      return block();
    if (!draft_.await_turn()) [[unlikely]]
      return lose(old.word);
    const SlotWord next = draft_.word(0).in_place_of(old.word);
    const SlotWord found = draft_.commit(old, next);
    if (found != old.word) [[unlikely]]
      return lose(found);
    probe_.word = next;
    if (mode != Mode::kIntent) publish(old.word, next, draft_.record().header().version());
    return Result::kCommitted;
  }

  /// Erases a key that has a slot, and lets go of the pin if it wins. In a cluster it leaves a
  /// tombstone, which keeps the record.
  Result erase();

  /// Lets go of the pin, and gets the memory or grows the index if the last try lacked that. The
  /// fiber must hold no other pin. Throws as `WriteThrottle::allocate` does.
  void prepare_retry(Reserve reserve = Reserve::kKeep);

  /// Whether `prepare_retry` would allocate.
  bool needs_memory() const { return is_blocked_ || lacks_bytes_ != 0; }

  const Key& key() const { return key_; }
  Probe& probe() { return probe_; }
  const Probe& probe() const { return probe_; }
  unsigned failures() const { return failures_; }
  void forget_failures() { failures_ = 0; }

  /// `Reclaimer::generation` as it was before the look-up.
  std::uint64_t generation() const { return generation_; }

 protected:
  /// Writes a new `ErasureStamp` for the key, and then commits `next`, which has no value.
  Result commit_erasure(SlotWord next);

  Result block() {
    is_blocked_ = true;
    return Result::kBlocked;
  }

  Context& context_;
  const Key& key_;
  std::optional<Pin> pin_;
  Probe probe_;
  Draft draft_;
  std::uint64_t generation_ = 0;
  bool has_slot_ = false;

 private:
  Result link(Mode mode);

  Result lose(SlotWord winner) {
    probe_.word = winner;
    ++failures_;
    return Result::kLost;
  }

  [[gnu::always_inline]] void publish(SlotWord old, SlotWord next, std::uint64_t version) {
    note_commit(context_, old, next);
    context_.addresses.remember(key_, {probe_.slot, next}, version, generation_);
  }

  bool is_blocked_ = false;
  unsigned failures_ = 0;
  std::uint32_t lacks_bytes_ = 0;
  std::uint64_t first_collection_ = UINT64_MAX;  // The core's count when it was first blocked.
};

}  // namespace pippin::kv
