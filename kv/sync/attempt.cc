#include "kv/sync/attempt.h"

namespace pippin::kv {

using Action = WriteBatch::Plan::Action;

Attempt::Outcome Attempt::run() {
  if (pin_ && pin_->is_stale(place_.heap)) let_go();
  if (knowledge_ == Knowledge::kWinnersWord) {
    const bool word_is_enough = part_needed() == Part::kKey && place_.index.dedicates_slots();
    if (word_is_enough && probe_.word.is_plain()) {
      knowledge_ = Knowledge::kPresent;
    } else {
      read_winner();
    }
  }
  for (;; let_go()) {
    if (knowledge_ == Knowledge::kNothing) look_up();
    const bool present = knowledge_ == Knowledge::kPresent;
    const WriteBatch::Plan plan = batch_.apply(present, [this] { return state_found(); });
    if (plan.action == Action::kUndone) stamp_erasure();
    if (plan.action == Action::kNothing || plan.action == Action::kUndone) {
      batch_.answer_sealed();
      return Outcome::kAnswered;
    }
    if (plan.action == Action::kLookAgain) continue;
    if (present && probe_.word.is_frozen()) [[unlikely]]
      return make_way();
    if (plan.action == Action::kSet && !prepare_draft(plan)) continue;
    return present ? replace(plan.action == Action::kErase) : link();
  }
}

/// The key has come and gone without a commit, and whoever watches it must notice that.
void Attempt::stamp_erasure() const {
  ErasureStamp stamp;
  std::uint64_t proof = 0;
  rdma::Batch verbs{place_.connection};
  stamp.write(verbs, place_.connection, place_.heap.root(), batch_.key().hash);
  verbs.read(place_.heap.root().epoch(), mutable_bytes_of(proof));
  verbs.wait();
}

inline Part Attempt::part_needed() const {
  const Write& first = batch_.leader();
  return first.is_blind() || first.operation == Operation::kErase ? Part::kKey : Part::kWhole;
}

Holding Attempt::state_found() const {
  const RecordView record = probe_.record.view();
  if (part_needed() == Part::kKey) return {true, {}, probe_.word.expires() ? record.expiry() : 0};
  return Holding::of(record);
}

[[gnu::always_inline]] inline void Attempt::look_up() {
  if (!pin_) pin_.emplace(place_.heap);
  batch_.seal();
  generation_ = place_.heap.generation();
  const bool found =
      place_.finder.find(batch_.key(), part_needed(), probe_, pin_) == Finder::Found::kPresent;
  knowledge_ = found ? Knowledge::kPresent : Knowledge::kAbsent;
}

/// If the winner is of the same key, the slot is still the key's, and the index can be skipped.
void Attempt::read_winner() {
  const bool same_key =
      probe_.word.is_plain() && probe_.record.fetch(probe_.word, batch_.key(), part_needed());
  knowledge_ = same_key ? Knowledge::kPresent : Knowledge::kNothing;
}

/// The winner came after the sealed members began. If it did not look at what it replaced, their
/// writes take effect just before it, where no reader can see them.
bool Attempt::is_absorbed_by_winner() {
  read_winner();
  absorbed_ =
      knowledge_ == Knowledge::kPresent && probe_.record.view().header().is_blind_overwrite();
  if (!absorbed_) return false;
  ++place_.counters.absorbed;
  batch_.answer_overwritten();
  return true;
}

bool Attempt::watch(SlotHint hint) {
  // It spends a round trip to spare the NIC, which is no bargain for a core that has work waiting.
  runtime::Core& core = place_.connection.core();
  if (core.scheduler().has_ready_fibers()) return false;
  batch_.seal();
  if (!batch_.sealed_are_blind()) return false;
  const Time asked = core.now();
  const SlotWord first{rdma::read_word(place_.connection, hint.slot)};

  // Waits of different lengths let the first watcher's write absorb the others. Longer ones would
  // save a little more at the NIC, and add to the tail of latency.
  constexpr Duration kLongestWait = std::chrono::microseconds{50};
  const Duration most = std::min((core.now() - asked) * 3 / 2, kLongestWait);
  core.scheduler().pause(Duration{core.random().below(static_cast<std::uint64_t>(most.count()))});

  pin_.emplace(place_.heap);
  generation_ = place_.heap.generation();
  if (generation_ != hint.generation) return false;
  probe_.slot = hint.slot;
  probe_.word = SlotWord{rdma::read_word(place_.connection, hint.slot)};
  // A node or an intent may give way to a record that is older than the batch.
  if (probe_.word != first && first.is_plain()) return is_absorbed_by_winner();
  read_winner();  // Even a dedicated slot may be another key's.
  return false;
}

/// Returns false if it had to wait for memory, after which nothing that was read holds.
[[gnu::always_inline]] inline bool Attempt::prepare_draft(const WriteBatch::Plan& plan) {
  // An update that it absorbed might have begun after the old record had expired.
  const bool blind =
      knowledge_ == Knowledge::kPresent && batch_.leader().is_blind() && probe_.word.is_plain();
  const bool unchanged = plan.author != nullptr && plan.author == draft_author_;
  if (unchanged && blind == draft_is_blind_ && draft_.is_valid()) return true;

  const RecordContents contents{batch_.key(), plan.value, blind, plan.expiry};
  draft_author_ = plan.author;
  draft_is_blind_ = blind;
  if (draft_.try_fill(contents)) [[likely]]
    return true;

  draft_author_ = nullptr;
  let_go();
  draft_.reserve(contents.size(), plan.reserve);
  return false;
}

Attempt::Outcome Attempt::link() {
  const Index::Link link = place_.index.link(batch_.key(), draft_, probe_, losses_);
  if (link == Index::Link::kBlocked) return make_way();
  if (link == Index::Link::kLost) {
    let_go();
    return lose();
  }
  place_.heap.note_commit(place_.store, {}, probe_.word);
  place_.finder.remember(batch_.key(), probe_.sighting(), *pin_, generation_);
  batch_.answer_applied();
  return Outcome::kAnswered;
}

[[gnu::always_inline]] inline Attempt::Outcome Attempt::replace(bool erase) {
  const Sighting old = probe_.sighting();
  const bool buries = erase && place_.finder.is_replica();
  const SlotWord next = !erase   ? draft_.word(old.word.fingerprint())
                        : buries ? old.word.buried()
                                 : place_.index.emptied(old.word);
  if (erase) {
    probe_.word = commit_erasure(place_.connection, place_.heap.root(), batch_.key(), old, next);
  } else {
    probe_.word = commit_draft(place_.connection, old, draft_, next);
  }
  if (probe_.word == old.word) [[likely]] {
    place_.heap.note_commit(place_.store, old.word, next);
    if (!buries) place_.heap.retire(old.word.chunk());
    place_.finder.follow(batch_.key(), {old.slot, next}, *pin_);
    batch_.answer_applied();
    if (!erase) return draft_is_blind_ ? Outcome::kOverwritten : Outcome::kAnswered;
    let_go();
    if (!buries) place_.finder.tidy(batch_.key());
    return Outcome::kAnswered;
  }

  const Outcome lost = lose();
  knowledge_ = Knowledge::kWinnersWord;
  if (place_.absorbs && batch_.sealed_are_blind() && is_absorbed_by_winner())
    return Outcome::kOverwritten;
  batch_.seal_applied();
  return lost;
}

Attempt::Outcome Attempt::make_way() {
  let_go();
  way_maker_.make_way(place_.index, place_.heap, batch_.key(), losses_++);
  return Outcome::kLost;
}

Attempt::Outcome Attempt::lose() {
  ++losses_;
  ++place_.counters.cas_failures;
  return Outcome::kLost;
}

}  // namespace pippin::kv
