#include "kv/txn/intent_locker.h"

#include <mutex>

#include "kv/access/removal.h"
#include "kv/access/write.h"
#include "kv/access/write_step.h"
#include "kv/format/erasure_stamp.h"
#include "sched/parallel_for.h"

namespace pippin::kv {

namespace {

Locker::Seen state_of(Found found, RecordView record) {
  if (found != Found::kPresent) return {};
  return {record.header().version(), std::string{record.value()}, record.expiry()};
}

std::uint64_t version_of(Found found, const Probe& probe) {
  return found == Found::kPresent ? probe.record.view().header().version() : kAbsent;
}

bool is_still_addressable(const Locker::Seen& seen, const Pin& pin) {
  return seen.found.slot && seen.found.word.is_plain() && pin.epoch() <= seen.epoch;
}

}  // namespace

IntentLocker::IntentLocker(const Parts& parts, std::chrono::milliseconds timeout)
    : context_{parts.context},
      policy_{parts.policy},
      stamps_{parts.stamps},
      sweeper_{parts.sweeper},
      evictor_{parts.evictor},
      heap_{context_.heap},
      turns_{parts.gate},
      timeout_ms_{static_cast<std::uint32_t>(timeout.count())},
      making_descriptor_{context_.connection.scheduler()} {}

IntentLocker::~IntentLocker() {
  try {
    if (descriptor_) let_go();
  } catch (const Error&) {
    // Any client that finds a leftover intent will resolve it.
  }
  sweeper_.note_expiry(any_expiry_);
}

void IntentLocker::take_turns(std::span<const std::string_view> texts) {
  for (const std::string_view text : texts) turns_.add(context_.key_of(text), policy_);
  turns_.take();
}

Locker::Seen IntentLocker::look(std::string_view text, OnConflict on_conflict) {
  const Key key = context_.key_of(text);
  if (evictor_ != nullptr) evictor_->touch(key, 0);
  Probe probe{context_.connection};
  std::optional<Pin> pin{heap_.reclaimer()};
  if (find_committed(context_, key, Part::kWhole, probe, pin, on_conflict) != Found::kPresent)
    return {};
  Seen seen = state_of(Found::kPresent, probe.record.view());
  seen.found = probe.snapshot();
  seen.epoch = pin->epoch();
  return seen;
}

bool IntentLocker::is_in_place(const Seen& seen) {
  const Pin pin{heap_.reclaimer()};
  return is_still_addressable(seen, pin) &&
         rdma::read_word(context_.connection, seen.found.slot) == seen.found.word.bits();
}

bool IntentLocker::is_unchanged(std::string_view text, const Seen& seen) {
  if (is_in_place(seen)) return true;
  std::optional<Pin> pin{heap_.reclaimer()};
  Probe probe{context_.connection};
  const Found found = find_committed(context_, context_.key_of(text), Part::kHeader, probe, pin,
                                     OnConflict::kGiveUp);
  return found != Found::kLocked && version_of(found, probe) == seen.version;
}

/// Allocates and writes the descriptor. It is read back, so that it is visible on the node before
/// any intent points to it.
void IntentLocker::make_descriptor() {
  const std::scoped_lock turn{making_descriptor_};
  for (Reservation room{heap_}; !descriptor_;) {
    room.allocate(SizeClass::at_least(sizeof status_), reserve);
    const Pin pin{heap_.reclaimer()};
    if (!room.is_valid()) continue;
    const std::uint64_t invalidations = heap_.invalidations();
    rdma::Batch batch{context_.connection};
    // `AddressCache` relies on each use of a chunk to overwrite the whole of an old header.
    const std::array<std::uint64_t, 2> descriptor{status_};
    batch.write(room.chunk().address(), bytes_of(descriptor));
    batch.wait_until_visible();
    invalidations_ = invalidations;
    descriptor_ = room.release();
  }
}

bool IntentLocker::hold(std::string_view text, OnConflict on_conflict, const Seen* expected,
                        Seen* seen) {
  const auto number = static_cast<std::uint32_t>(held_.size());
  Held& held = held_.emplace_back(Held{context_.key_of(text), {}, 0, {}, {}});
  if (!descriptor_) make_descriptor();
  WriteStep step{context_, held.key};
  if (expected != nullptr && is_still_addressable(*expected, step.pin())) {
    step.assume(expected->found);
    held.old = expected->found.word;
    if (!has_lost_memory() && place_intent(step, number, expected->version)) return true;
    step.prepare_retry(reserve);
  }
  for (;; step.prepare_retry(reserve)) {
    step.pin();
    const Found found = step.find(seen != nullptr ? Part::kWhole : Part::kHeader, on_conflict);
    const Probe& probe = step.probe();
    const std::uint64_t version = version_of(found, probe);
    if (found == Found::kLocked || (expected != nullptr && version != expected->version) ||
        has_lost_memory()) {
      return false;
    }
    if (seen != nullptr) *seen = state_of(found, probe.record.view());
    held.old = found == Found::kPresent ? probe.word : SlotWord{};
    if (held.old.expires()) any_expiry_ = probe.record.view().expiry();
    if (place_intent(step, number, version)) return true;
  }
}

/// One try to put an intent in place of the word `old` of this held key, which has this version.
bool IntentLocker::place_intent(WriteStep& step, std::uint32_t number, std::uint64_t version) {
  Held& held = held_[number];
  held.next = held.old;
  held.old_version = held.next_version = version;
  const Intent intent{descriptor_, held.old, number, timeout_ms_};
  if (!step.draft({.key = held.key, .value = intent.as_value(), .kind = SlotWord::kIntent}) ||
      step.commit(WriteStep::Mode::kIntent) != WriteStep::Result::kCommitted)
    return false;
  held.intent = step.probe().snapshot();
  held.generation = step.generation();
  return true;
}

bool IntentLocker::commit(std::optional<CommitStamps::Stamp> stamp) {
  std::deque<Draft> drafts;
  std::vector<StampEntry> stamp_entries;
  for (Held& held : held_) {
    const Change* const change = Change::find(changes_, held.key.text);
    if (change == nullptr) continue;
    held.next = {};
    if (!change->value) continue;
    const RecordContents contents{
        .key = held.key, .value = *change->value, .expiry = change->expiry};
    if (evictor_ != nullptr) evictor_->touch(contents.key, contents.size());
    sweeper_.note_expiry(any_expiry_ = std::max(any_expiry_, change->expiry));
    Draft& draft = drafts.emplace_back(context_.connection, heap_);
    while (!draft.try_fill(contents)) draft.reserve(contents.size());
    held.next = draft.word(0);
    held.next_version = draft.record().header().version();
    if (stamp)
      stamp_entries.emplace_back(held.key, held.next_version, held.old_version, held.old.chunk(),
                                 *stamp);
  }
  Reservation list{heap_};
  rdma::Buffer buffer{context_.connection.buffers()};
  const MutableBytes words =
      buffer.prepare(round_up(held_.size() * sizeof(SlotWord), sizeof(RecordHeader)));
  words_in(words).back() = {};
  std::ranges::transform(held_, words_in(words).begin(), &Held::next);
  // An attempt without changes needs no list, and sets its own descriptor to aborted. Winning that
  // CAS proves that no other client aborted it earlier, so its keys were held throughout.
  if (!changes_.empty()) list.allocate(SizeClass::at_least(words.size()), reserve);
  const SlotWord decision{changes_.empty() ? Intent::kAborted : list.chunk().bits()};

  const Pin pin{heap_.reclaimer()};
  if (has_lost_memory()) return false;
  std::deque<ErasureStamp> erasures;
  rdma::Batch batch{context_.connection};
  for (const Held& held : held_) {
    if (held.old.chunk() && !held.next.chunk())
      erasures.emplace_back().write(batch, context_.connection, heap_.root(), held.key.hash);
  }
  for (Draft& draft : drafts) draft.write(batch);
  stamps_.write(batch, stamp_entries);
  if (list.chunk()) batch.write(list.chunk().address(), words);
  const SlotWord found =
      kv::commit(batch, descriptor_.address(), SlotWord{Intent::kPending}, decision);
  const bool won = found.bits() == Intent::kPending;
  status_ = won ? decision.bits() : found.bits();
  if (!won) return false;
  for (const Held& held : held_) {
    if (held.next != held.old)
      heap_.reclaimer().note_commit(context_.store.number, held.old, held.next);
  }
  for (Draft& draft : drafts) draft.release();
  list_ = list.release();
  return true;
}

bool IntentLocker::replace_intents(std::vector<const Held*>& emptied) {
  const Pin pin{heap_.reclaimer()};
  if (has_lost_memory()) return false;
  if (status_ == Intent::kPending)
    status_ = set_once(context_.connection, descriptor_.address(), Intent::kAborted);

  const std::uint64_t generation = heap_.reclaimer().generation();
  const auto word_for = [this](const Held& held) {
    return resolved_word(context_, held.intent.word, list_ ? held.next : held.old);
  };
  std::vector<std::uint64_t> found(held_.size());
  rdma::Batch batch{context_.connection};
  for (std::size_t i = 0; i < held_.size(); ++i) {
    const auto [slot, word] = held_[i].intent;
    if (!slot || held_[i].generation != generation) continue;
    batch.compare_and_swap(slot, word.bits(), word_for(held_[i]).bits(), found[i]);
  }
  batch.wait();

  bool are_gone = true;
  for (std::size_t i = 0; i < held_.size(); ++i) {
    const Held& held = held_[i];
    if (!held.intent.slot) continue;
    const SlotWord word = word_for(held);
    if (SlotWord{found[i]} != held.intent.word) {
      // The CAS lost or was skipped. Another client has resolved the intent, unless the index may
      // have moved the intent to another slot.
      are_gone &= held.generation == generation && !SlotWord{found[i]}.is_frozen() &&
                  !SlotWord{found[i]}.is_inner();
      continue;
    }
    if (held.old.chunk() && held.old.chunk() != word.chunk())
      heap_.reclaimer().retire(held.old.chunk());
    context_.addresses.remember(held.key, {held.intent.slot, word},
                                list_ ? held.next_version : held.old_version, generation);
    if (!word.chunk()) emptied.push_back(&held);
  }
  return are_gone;
}

void IntentLocker::let_go() {
  std::vector<const Held*> emptied;
  if (!replace_intents(emptied)) {
    const auto on_conflict = status_ == Intent::kPending ? OnConflict::kAbort : OnConflict::kGiveUp;
    parallel_for(context_.connection.scheduler(), held_.size(), [&](std::size_t i) {
      if (!held_[i].intent.slot) return;
      Probe probe{context_.connection};
      std::optional<Pin> pin{heap_.reclaimer()};
      find_committed(context_, held_[i].key, Part::kKey, probe, pin, on_conflict);
    });
  }
  for (const Held* const held : emptied) shrink_index(context_, held->key);

  const Pin pin{heap_.reclaimer()};
  const auto dispose_of = [this](Chunk chunk) {
    if (chunk) has_lost_memory() ? heap_.abandon(chunk) : heap_.reclaimer().retire(chunk);
  };
  for (const Held& held : held_) dispose_of(held.intent.word.chunk());
  dispose_of(list_);
  dispose_of(descriptor_);
}

}  // namespace pippin::kv
