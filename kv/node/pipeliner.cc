#include "kv/node/pipeliner.h"

#include <algorithm>

#include "kv/access/write_step.h"

namespace pippin::kv {

void Pipeliner::reset() {
  done_ = 0;
  first_failed_ = SIZE_MAX;
  batch_.clear();
  plans_.clear();
  swaps_.clear();
  links_.clear();
  for (; drafts_used_ != 0; --drafts_used_) drafts_[drafts_used_ - 1].reset();
}

// Each slot has the same word before and after the moment at which the look-ups end.
bool Pipeliner::get_at_once(std::span<const std::string_view> keys) try {
  BatchLookup::give_way(context_);
  reset();
  for (const std::string_view key : keys) batch_.add(key, Part::kWhole);

  const Pin pin{context_.heap.reclaimer()};
  look_up(pin);
  for (std::size_t step = 0; step < keys.size(); ++step) {
    if (!plan_get(step, std::nullopt) || plans_[step].kind == Plan::Kind::kGetAbsent) return false;
  }
  if (!swap_until(keys.size())) return false;
  client_.count_calls(Operation::kGet, keys.size());
  return true;
} catch (const Error&) {
  return false;
}

std::size_t Pipeliner::run(std::span<const Step> steps) {
  require(steps.size() <= kMostSteps, "too many steps for one run");
  BatchLookup::give_way(context_);
  reset();
  for (const Step& step : steps)
    batch_.add(step.key, step.use == Use::kPut ? Part::kKey : Part::kWhole);

  // After an error, the ordinary operation for the next step will meet it too, and report it or
  // reconnect.
  std::optional<Pin> pin;
  try {
    look_up(pin.emplace(context_.heap.reclaimer()));
    plan(steps);
    take_slots();
    carry_out();
  } catch (const Error&) {
    if (context_.connection.has_failed()) links_.clear();
  }
  withdraw_links();
  pin.reset();

  std::size_t puts = 0;
  for (std::size_t step = 0; step < done_; ++step) puts += plans_[step].draft != nullptr ? 1 : 0;
  while (drafts_used_ > puts) drafts_[--drafts_used_].reset();  // Frees their chunks.
  client_.count_calls(Operation::kPut, puts);
  client_.count_calls(Operation::kGet, done_ - puts);
  return done_;
}

void Pipeliner::look_up(const Pin& pin) {
  // Where a round trip is dear and verbs keep their order, one pass over all the keys' slots saves
  // round trips, and is itself a moment at which each get can take effect.
  const rdma::Transport::Traits& traits = context_.connection.traits();
  is_read_in_order_ = traits.keeps_order && !traits.is_local && context_.index->is_hashed();
  batch_.run(
      pin,
      is_read_in_order_ ? BatchLookup::Search::kAllAtOnce : BatchLookup::Search::kLikeliestFirst,
      RecordCopy::Needed::kForGood);
}

void Pipeliner::plan(std::span<const Step> steps) {
  const bool has_puts = std::ranges::find(steps, Use::kPut, &Step::use) != steps.end();
  if (has_puts) last_on_key_ = {};
  for (std::size_t step = 0; step < steps.size(); ++step) {
    const std::optional<std::size_t> previous = has_puts ? previous_on_key(step) : std::nullopt;
    // The gets before the first put may go unchecked, so each must use its own look-up.
    if (!(steps[step].use == Use::kPut
              ? plan_put(steps[step], step, previous)
              : plan_get(step, drafts_used_ != 0 ? previous : std::nullopt)))
      return;
  }
}

std::optional<std::size_t> Pipeliner::previous_on_key(std::size_t step) {
  const std::span<const Lookup> lookups = batch_.lookups();
  const Key& key = lookups[step].key;
  for (std::uint64_t place = key.hash >> 16;; ++place) {
    std::uint8_t& entry = last_on_key_[place % last_on_key_.size()];
    const std::size_t last = entry;
    if (last != 0 &&
        (lookups[last - 1].key.hash != key.hash || lookups[last - 1].key.text != key.text))
      continue;
    entry = static_cast<std::uint8_t>(step + 1);
    // A get of an absent key has no swap that a later step could follow.
    if (last == 0 || plans_[last - 1].kind == Plan::Kind::kGetAbsent) return std::nullopt;
    return last - 1;
  }
}

bool Pipeliner::plan_get(std::size_t step, std::optional<std::size_t> previous) {
  const Lookup& lookup = batch_.lookups()[step];
  const std::byte* record = lookup.record;
  SlotSnapshot seen = lookup.seen;
  if (previous) {
    record = plans_[*previous].record;
    seen = {swaps_[*previous].word, SlotWord{swaps_[*previous].desired}};
    if (context_.clock().has_passed(RecordView{record}.expiry())) return false;
  } else if (lookup.state == Lookup::State::kAbsent) {
    record = nullptr;
  } else if (!batch_.has_value(lookup)) {
    return false;
  }
  client_.note_use(lookup.key, 0);
  Plan& plan = plans_.emplace_back();
  plan.kind = record != nullptr ? Plan::Kind::kGet : Plan::Kind::kGetAbsent;
  plan.record = record;
  rdma::Swap& swap = swaps_.emplace_back();
  swap.word = seen.slot;
  swap.expected = swap.desired = seen.word.bits();
  return true;
}

bool Pipeliner::plan_put(const Step& put, std::size_t step, std::optional<std::size_t> previous) {
  const Lookup& lookup = batch_.lookups()[step];
  const bool inserts = !previous && lookup.state == Lookup::State::kAbsent && lookup.seen.slot;
  if (put.value.size() > kLongestPut || !(previous || inserts || batch_.is_present(lookup)))
    return false;
  const SlotSnapshot old =
      previous ? SlotSnapshot{swaps_[*previous].word, SlotWord{swaps_[*previous].desired}}
               : lookup.seen;
  const RecordContents contents{lookup.key, put.value, old.word.is_plain(), put.expiry};
  client_.note_use(lookup.key, contents.size());

  if (drafts_used_ == drafts_.size()) drafts_.emplace_back();
  Draft& draft = drafts_[drafts_used_++].emplace(context_.connection, context_.heap);
  if (!draft.try_fill(contents)) return false;
  client_.note_expiry(put.expiry);
  plans_.push_back({inserts ? Plan::Kind::kInsert : Plan::Kind::kOverwrite, draft.bytes(), &draft});
  swaps_.push_back(
      inserts ? Index::commit_of(lookup, draft)
              : rdma::Swap{old.slot, old.word.bits(), draft.word(0).in_place_of(old.word).bits()});
  if (inserts) links_.push_back({static_cast<std::uint32_t>(step), &draft, swaps_.back()});
  return true;
}

void Pipeliner::take_slots() {
  if (links_.empty()) return;
  context_.index->begin_links(links_, batch_.lookups(), batch_.guesses());
  const auto stuck = std::ranges::find(links_, false, &Index::PendingLink::may_commit);
  if (stuck != links_.end()) plans_.resize(stuck->lookup);
}

void Pipeliner::carry_out() {
  while (is_read_in_order_ && done_ != plans_.size() && plans_[done_].draft == nullptr) ++done_;
  while (done_ != plans_.size()) {
    const auto absent = std::ranges::find(plans_.begin() + static_cast<std::ptrdiff_t>(done_),
                                          plans_.end(), Plan::Kind::kGetAbsent, &Plan::kind);
    const auto end = static_cast<std::size_t>(absent - plans_.begin());
    if (end != done_) {
      if (!swap_until(end)) return;
      continue;
    }
    // No swap can prove an absence, so the key is looked up again at its turn.
    Probe probe{context_.connection, RecordCopy::Needed::kWhilePinned};
    if (context_.index->find(batch_.lookups()[done_].key, Part::kKey, probe)) return;
    ++done_;
  }
}

/// Makes the swaps of the steps before `end`, and returns whether all succeeded.
bool Pipeliner::swap_until(std::size_t end) {
  const std::size_t first = done_;
  const std::span<Plan> plans = std::span{plans_}.subspan(first, end - first);
  rdma::Batch batch{context_.connection};
  bool has_puts = false;
  for (const Plan& plan : drafts_used_ != 0 ? plans : std::span<Plan>{}) {
    if (plan.draft != nullptr) plan.draft->write(batch);
    has_puts |= plan.draft != nullptr;
  }
  try {
    done_ += commit_by([&] { return batch.swap_in_order({&swaps_[first], plans.size()}); });
  } catch (const Error& error) {
    if (!has_puts) throw;
    for (const Plan& plan : plans) {
      if (plan.draft != nullptr) plan.draft->release();
    }
    failure_ = error.what();
    first_failed_ = first;
    done_ = end;
    throw;
  }

  for (std::size_t step = first; step != done_ && has_puts; ++step) {
    const Plan& plan = plans_[step];
    if (plan.draft == nullptr) continue;
    plan.draft->release();
    const rdma::Swap& swap = swaps_[step];
    note_commit(context_, plan.kind == Plan::Kind::kInsert ? SlotWord{} : SlotWord{swap.expected},
                SlotWord{swap.desired});
    // A sweep that ran meanwhile has missed the record.
    client_.note_expiry(RecordView{plan.record}.expiry());
  }
  if (done_ != end && plans_[done_].draft != nullptr) ++client_.counters().cas_failures;
  return done_ == end;
}

void Pipeliner::withdraw_links() try {
  std::array<std::uint64_t, kMostSteps> found;  // NOLINT(*-init)
  rdma::Batch batch{context_.connection};
  for (const Index::PendingLink& link : links_) {
    if (link.lookup < done_ || !link.has_slot) continue;
    const rdma::Swap swap = context_.index->withdraw(link);
    batch.compare_and_swap(swap.word, swap.expected, swap.desired, found[link.lookup]);
  }
  batch.wait();
  for (const Index::PendingLink& link : links_) {
    // A competing writer may be reading the record, so it is retired and not freed.
    if (link.lookup >= done_ && link.has_slot)
      context_.heap.reclaimer().retire(SlotWord{link.commit.expected}.chunk());
  }
} catch (const Error&) {
  // The connection is lost. Other writers remove a tentative slot that is in their way.
}

void Pipeliner::warm(std::span<const Step> steps) try {
  batch_.clear();
  for (const Step& step : steps) batch_.add(step.key, Part::kKey);
  const Pin pin{context_.heap.reclaimer()};
  const std::uint64_t generation = context_.heap.reclaimer().generation();
  batch_.run(pin, BatchLookup::Search::kLikeliestFirst, RecordCopy::Needed::kWhilePinned);
  for (const Lookup& lookup : batch_.lookups()) {
    if (lookup.state != Lookup::State::kFound) continue;
    context_.addresses.remember(lookup.key, lookup.seen,
                                RecordView{lookup.record}.header().version(), generation);
  }
} catch (const Error&) {
  // Each operation will meet the error itself, and report it.
}

}  // namespace pippin::kv
