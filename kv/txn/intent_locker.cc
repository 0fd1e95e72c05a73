#include "kv/txn/intent_locker.h"

#include <mutex>

#include "kv/access/removal.h"
#include "kv/access/write.h"
#include "kv/access/write_step.h"
#include "kv/format/erasure_stamp.h"
#include "sched/parallel_for.h"

namespace pippin::kv {

IntentLocker::IntentLocker(Context& context, Policy& policy, Sweeper& sweeper, Evictor* evictor,
                           std::chrono::milliseconds timeout)
    : context_{context},
      policy_{policy},
      sweeper_{sweeper},
      evictor_{evictor},
      heap_{context.heap},
      timeout_ms_{static_cast<std::uint32_t>(timeout.count())},
      making_descriptor_{context.connection.scheduler()} {}

IntentLocker::~IntentLocker() {
  try {
    if (descriptor_) let_go();
  } catch (const Error&) {
    // Any client that finds a leftover intent will resolve it.
  }
  // Release the turns in reverse order. Releasing a turn can wait for other members of its queue,
  // and an earlier turn's queue may hold a transaction that needs a later key.
  while (!turns_.empty()) turns_.pop_back();
  sweeper_.note_expiry(any_expiry_);
}

void IntentLocker::take_turns(std::span<const std::string_view> texts) {
  std::vector<Key> keys;
  for (const std::string_view text : texts) keys.push_back(context_.key_of(text));
  std::ranges::sort(keys, {}, &Key::hash);
  const Key* held = nullptr;
  for (const Key& key : keys) {
    if (std::unique_ptr<Turn> turn = policy_.take_turn(key, held)) {
      turns_.push_back(std::move(turn));
      held = &key;
    }
  }
}

std::optional<Locker::Seen> IntentLocker::look(std::string_view text, Part part,
                                               OnConflict on_conflict) {
  const Key key = context_.key_of(text);
  if (part == Part::kWhole && evictor_ != nullptr) evictor_->touch(key, 0);
  Probe probe{context_.connection};
  std::optional<Pin> pin{heap_.reclaimer()};
  const Found found = find_committed(context_, key, part, probe, pin, on_conflict);
  if (found == Found::kLocked) return std::nullopt;
  if (found == Found::kAbsent) return Seen{};
  const RecordView record = probe.record.view();
  return Seen{record.header().version(), std::string{part == Part::kWhole ? record.value() : ""},
              record.expiry()};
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

std::optional<std::uint32_t> IntentLocker::hold(std::string_view text, OnConflict on_conflict,
                                                std::optional<std::uint64_t> expected, Seen* seen) {
  const Key key = context_.key_of(text);
  const auto number = static_cast<std::uint32_t>(held_.size());
  Held& held = held_.emplace_back(Held{key, {}, 0, {}, {}});
  if (!descriptor_) make_descriptor();
  for (WriteStep step{context_, key};; step.prepare_retry(reserve)) {
    step.pin();
    const Found found = step.find(seen != nullptr ? Part::kWhole : Part::kHeader, on_conflict);
    const Probe& probe = step.probe();
    const bool is_present = found == Found::kPresent;
    const std::uint64_t version = is_present ? probe.record.view().header().version() : kAbsent;
    if (found == Found::kLocked || version != expected.value_or(version) || has_lost_memory()) {
      return std::nullopt;
    }
    if (seen != nullptr) {
      const ValueView old = is_present ? ValueView::of(probe.record.view()) : ValueView{};
      *seen = {version, std::string{old.value}, old.expiry};
    }
    if (is_present && probe.word.expires()) any_expiry_ = probe.record.view().expiry();

    held.old = held.next = is_present ? probe.word : SlotWord{};
    held.old_version = held.next_version = version;
    const Intent intent{descriptor_, held.old, number, timeout_ms_};
    if (step.draft({.key = key, .value = intent.as_value(), .kind = SlotWord::kIntent}) &&
        step.commit(WriteStep::Mode::kIntent) == WriteStep::Result::kCommitted) {
      held.intent = probe.snapshot();
      held.generation = step.generation();
      return number;
    }
  }
}

bool IntentLocker::commit(std::span<const Change> changes) {
  std::deque<Draft> drafts;
  for (const auto& [number, value, expiry] : changes) {
    held_[number].next = {};
    if (!value) continue;
    const RecordContents contents{.key = held_[number].key, .value = *value, .expiry = expiry};
    if (evictor_ != nullptr) evictor_->touch(contents.key, contents.size());
    sweeper_.note_expiry(any_expiry_ = std::max(any_expiry_, expiry));
    Draft& draft = drafts.emplace_back(context_.connection, heap_);
    while (!draft.try_fill(contents)) draft.reserve(contents.size());
    held_[number].next = draft.word(0);
    held_[number].next_version = draft.record().header().version();
  }
  Reservation list{heap_};
  rdma::Buffer buffer{context_.connection.buffers()};
  const MutableBytes words =
      buffer.prepare(round_up(held_.size() * sizeof(SlotWord), sizeof(RecordHeader)));
  words_in(words).back() = {};
  std::ranges::transform(held_, words_in(words).begin(), &Held::next);
  // An attempt without changes needs no list, and sets its own descriptor to aborted. Winning that
  // CAS proves that no other client aborted it earlier, so its keys were held throughout.
  if (!changes.empty()) list.allocate(SizeClass::at_least(words.size()), reserve);
  const SlotWord decision{changes.empty() ? Intent::kAborted : list.chunk().bits()};

  const Pin pin{heap_.reclaimer()};
  if (has_lost_memory()) return false;
  std::deque<ErasureStamp> stamps;
  rdma::Batch batch{context_.connection};
  for (const Held& held : held_) {
    if (held.old.chunk() && !held.next.chunk())
      stamps.emplace_back().write(batch, context_.connection, heap_.root(), held.key.hash);
  }
  for (Draft& draft : drafts) draft.write(batch);
  if (list.chunk()) batch.write(list.chunk().address(), words);
  const SlotWord found =
      kv::commit(batch, descriptor_.address(), SlotWord{Intent::kPending}, decision);
  const bool won = found.bits() == Intent::kPending;
  status_ = won ? decision.bits() : found.bits();
  if (!won) return false;
  for (const Change& change : changes)
    heap_.reclaimer().note_commit(context_.store.number, held_[change.number].old,
                                  held_[change.number].next);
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
