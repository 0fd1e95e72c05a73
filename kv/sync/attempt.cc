#include "kv/sync/attempt.h"

#include "kv/access/removal.h"
#include "kv/format/erasure_stamp.h"

namespace pippin::kv {

using Action = WriteBatch::Plan::Action;

Attempt::Outcome Attempt::run() {
  if (step_.has_stale_pin()) let_go();
  if (knowledge_ == Knowledge::kWinnersWord) adopt_winner();
  const bool is_hinted = knowledge_ == Knowledge::kHinted;
  if (is_hinted) knowledge_ = Knowledge::kPresent;
  for (bool is_guess = is_hinted || guess();; is_guess = false) {
    if (knowledge_ == Knowledge::kNothing && !look_up()) [[unlikely]] {
      if (waits_ == Waits::kNever) return Outcome::kLost;
      batch_.defer_leader();
      return Outcome::kAnswered;
    }
    const bool present = knowledge_ == Knowledge::kPresent;
    const WriteBatch::Plan plan = batch_.apply(present, [this] { return state_found(); });
    if (plan.action == Action::kNothing && is_guess) [[unlikely]] {
      knowledge_ = Knowledge::kNothing;  // Without a CAS, nothing proves that the guess was right.
      continue;
    }
    if (plan.action == Action::kUndone) stamp_erasure();
    if (plan.action == Action::kNothing || plan.action == Action::kUndone) {
      batch_.answer_sealed();
      return Outcome::kAnswered;
    }
    const bool erases = plan.action == Action::kErase;
    if (plan.action == Action::kLookAgain || (!erases && !prepare_draft(plan))) {
      if (waits_ == Waits::kNever) return Outcome::kLost;
      let_go();
      continue;
    }
    const WriteStep::Result result = erases ? step_.erase() : step_.commit();
    if (result == WriteStep::Result::kCommitted) [[likely]] {
      batch_.answer_applied();
      has_set_ = !erases;
      if (erases) finish_erase();
      return draft_is_blind_ && !erases ? Outcome::kOverwritten : Outcome::kAnswered;
    }
    if (!is_guess) return fail(result);
    // The winner may be older than the batch, so it absorbs nothing, and shows no contention.
    if (!is_hinted) context_.addresses.note_wrong_guess(batch_.key());
    step_.forget_failures();
    batch_.seal_applied();
    adopt_winner();
  }
}

Epochs::Epoch Attempt::start_from(const std::optional<CommitHint>& hint) {
  const Epochs::Epoch pinned = step_.pin().epoch();
  if (!hint || hint->location.epoch < pinned) return pinned;
  step_.assume(hint->location.slot);
  if (!hint->record.empty()) {
    step_.probe().record.assume(RecordView{hint->record.data()});
  } else if (part_needed() == Part::kWhole) {
    read_winner();
    if (knowledge_ == Knowledge::kNothing) return pinned;
  }
  batch_.seal();
  knowledge_ = Knowledge::kHinted;
  return pinned;
}

std::optional<CommitHint> Attempt::own_commit() const {
  if (!has_set_ || !step_.probe().word.is_plain()) return std::nullopt;
  const RecordView record = step_.drafted_record();
  return CommitHint{{step_.probe().snapshot()}, {record.data(), record.size()}};
}

/// Skips the look-up of a blind write's first try, if the core remembers the key's word.
[[gnu::always_inline]] inline bool Attempt::guess() {
  if (knowledge_ != Knowledge::kNothing || losses() != 0 || !batch_.leader().is_blind())
    return false;
  step_.pin();
  batch_.seal();
  if (!step_.guess()) return false;
  knowledge_ = Knowledge::kPresent;
  return true;
}

/// Finds out whether the next try can start from the word that a lost CAS found.
void Attempt::adopt_winner() {
  const bool word_is_enough = part_needed() == Part::kKey && context_.index->dedicates_slots();
  if (word_is_enough && step_.probe().word.is_plain()) {
    knowledge_ = Knowledge::kPresent;
  } else {
    read_winner();
  }
}

/// For a batch that has set an absent key and erased it again, which needs no commit. Without a new
/// erasure stamp, a client that watches the key would conclude that it was absent all along.
void Attempt::stamp_erasure() const {
  ErasureStamp::renew(context_.connection, context_.heap.root(), batch_.key());
}

inline Part Attempt::part_needed() const {
  const Write& first = batch_.leader();
  return first.is_blind() || first.operation == Operation::kErase ? Part::kKey : Part::kWhole;
}

ValueView Attempt::state_found() const {
  const RecordView record = step_.probe().record.view();
  if (part_needed() == Part::kKey)
    return {true, {}, step_.probe().word.expires() ? record.expiry() : 0};
  return ValueView::of(record);
}

/// Returns false if the write cannot be made on this node alone, or not without waiting.
[[gnu::always_inline]] inline bool Attempt::look_up() {
  step_.pin();
  batch_.seal();
  const Found found =
      waits_ == Waits::kNever ? step_.find_at_once(part_needed()) : step_.find(part_needed());
  knowledge_ = found == Found::kPresent ? Knowledge::kPresent : Knowledge::kAbsent;
  return found == Found::kPresent || found == Found::kAbsent;
}

/// Reads the record that the probe's word points to. If the record has our key, the slot still
/// belongs to the key, and the next try can skip the index look-up.
void Attempt::read_winner() {
  const bool same_key = step_.probe().word.is_plain() &&
                        step_.probe().record.fetch(step_.probe().word, batch_.key(), part_needed());
  knowledge_ = same_key ? Knowledge::kPresent : Knowledge::kNothing;
}

/// Absorbs the sealed writes if the winning write was a blind overwrite of the same key. The winner
/// committed after they began and did not look at the value that it replaced, so they can take
/// effect just before it, where no reader can see them.
bool Attempt::is_absorbed_by_winner() {
  read_winner();
  absorbed_ = knowledge_ == Knowledge::kPresent &&
              step_.probe().record.view().header().is_blind_overwrite();
  if (!absorbed_) return false;
  ++context_.counters.absorbed;
  batch_.answer_overwritten();
  return true;
}

bool Attempt::watch(SlotHint hint) {
  // Watching spends an extra round trip to take load off the NIC. That does not pay on a core that
  // has other fibers ready to run.
  runtime::Core& core = context_.connection.core();
  if (core.scheduler().has_ready_fibers()) return false;
  batch_.seal();
  if (!batch_.sealed_are_blind()) return false;
  const Time asked = core.now();
  const SlotWord first{rdma::read_word(context_.connection, hint.slot)};

  // The wait is random, so that the first watcher to finish writes, and its write absorbs the
  // others. Longer waits would save the NIC a little more work, but raise tail latency.
  constexpr Duration kLongestWait = std::chrono::microseconds{50};
  const Duration most = std::min((core.now() - asked) * 3 / 2, kLongestWait);
  core.scheduler().pause(Duration{core.random().below(static_cast<std::uint64_t>(most.count()))});

  step_.pin();
  if (context_.heap.reclaimer().generation() != hint.generation) return false;
  step_.assume({hint.slot, {}});
  step_.probe().word = SlotWord{rdma::read_word(context_.connection, hint.slot)};

  // A changed word proves a new commit only if the first word was plain. An index node or an intent
  // can be replaced by a record that is older than the batch, which must not absorb it.
  if (step_.probe().word != first && first.is_plain()) return is_absorbed_by_winner();
  read_winner();  // The hinted slot may be another key's, even if the index dedicates slots.
  return false;
}

/// Builds the new record. Returns false if it had to wait for memory; the pin is then released, and
/// the key must be looked up again.
[[gnu::always_inline]] inline bool Attempt::prepare_draft(const WriteBatch::Plan& plan) {
  // A write over a record with an expiry is not marked as blind. Otherwise it could absorb an
  // update that began after the old record had expired, and so should have found the key absent.
  const bool blind = knowledge_ == Knowledge::kPresent && batch_.leader().is_blind() &&
                     step_.probe().word.is_plain();
  const bool unchanged = plan.author != nullptr && plan.author == draft_author_;
  if (unchanged && blind == draft_is_blind_ && step_.has_draft()) return true;

  const RecordContents contents{batch_.key(), plan.value, blind, plan.expiry};
  draft_author_ = plan.author;
  draft_is_blind_ = blind;
  if (step_.draft(contents)) [[likely]]
    return true;

  draft_author_ = nullptr;
  let_go();
  if (waits_ == Waits::kAsNeeded) step_.prepare_retry(plan.reserve);
  return false;
}

void Attempt::finish_erase() {
  let_go();
  if (!context_.store.is_replica) shrink_index(context_, batch_.key());
}

Attempt::Outcome Attempt::fail(WriteStep::Result result) {
  if (result == WriteStep::Result::kLost) ++context_.counters.cas_failures;
  if (result == WriteStep::Result::kBlocked || knowledge_ == Knowledge::kAbsent) {
    let_go();
    if (waits_ == Waits::kAsNeeded) step_.prepare_retry();
    return Outcome::kLost;
  }
  knowledge_ = Knowledge::kWinnersWord;
  if (context_.options.absorbs && batch_.sealed_are_blind() && is_absorbed_by_winner())
    return Outcome::kOverwritten;
  batch_.seal_applied();
  return Outcome::kLost;
}

}  // namespace pippin::kv
