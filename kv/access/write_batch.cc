#include "kv/access/write_batch.h"

#include "base/fail.h"

namespace pippin::kv {

using Action = WriteBatch::Plan::Action;

void WriteBatch::admit_waiting() {
  for (Write** link = waiting_; *link != nullptr;) {
    Write& write = **link;
    if (write.key.text != key().text) [[unlikely]] {  // Another key with the same hash.
      link = &write.next;
      continue;
    }
    *link = std::exchange(write.next, nullptr);
    last_ = last_->next = &write;
  }
}

// A write with an expiry is never absorbed, because an update ordered just after it might have had
// to find the key expired.
bool WriteBatch::sealed_are_blind() const {
  for (const Write* write = &leader_; write->is_blind() && write->expiry == 0;
       write = write->next) {
    if (write == sealed_) return true;
  }
  return false;
}

WriteBatch::Plan WriteBatch::apply_in_order(ValueView state) {
  if (context_.clock().has_passed(state.expiry))
    // The record has expired since the look-up, perhaps before some member began, so that member
    // must not see it.
    return {Action::kLookAgain};
  const bool was_present = state.is_present;
  Plan plan;
  const auto is_undone = [&] { return !was_present && plan.action == Action::kErase; };
  for (Write* write = &leader_; write != nullptr; write = write->next) {
    write->result = apply_one(*write, plan, state);
    if (write->result) {
      // A record whose expiry has already passed is still written, because only a successful CAS
      // proves that the results of the other members are valid.
      const bool lasts = plan.action == Action::kSet && !context_.clock().has_passed(plan.expiry);
      state = lasts ? ValueView{true, plan.value, plan.expiry} : ValueView{};
    }
    if (write == sealed_ && plan.action == Action::kNothing) return {};
    if (write == sealed_ && is_undone()) return {Action::kUndone};
  }
  return is_undone() ? Plan{Action::kLookAgain} : plan;
}

/// Returns the write's result, which is whether the write has changed `plan`.
[[gnu::always_inline]] inline bool WriteBatch::apply_one(Write& write, Plan& plan,
                                                         const ValueView& state) {
  const auto plan_if = [&](bool condition, const Plan& next) {
    if (condition) plan = next;
    return condition;
  };
  const Plan set{Action::kSet, write.value, &write, write.expiry};
  switch (write.operation) {
    case Operation::kUpdate: return plan_if(state.is_present, set);
    case Operation::kInsert: return plan_if(!state.is_present, set);
    case Operation::kErase: return plan_if(state.is_present, {Action::kErase});
    case Operation::kModify: return run_edit(write, plan, state);
    case Operation::kCompareAndSet:
      return plan_if(
          write.version == state.version && state.is_present == (write.version != kAbsent), set);
    case Operation::kExpire:
      return state.is_present &&
             adopt(write, plan, {Action::kSet, state.value, nullptr, write.expiry, Reserve::kUse});
    default: return plan_if(true, set);
  }
}

bool WriteBatch::run_edit(Write& write, Plan& plan, const ValueView& state) {
  auto& [first, second] = context_.edited_values;
  std::string& next = plan.value.data() == first.data() ? second : first;
  next.clear();
  if (write.failure) write.failure = nullptr;
  write.expiry = state.expiry;
  Revision revision = Revision::kKeep;
  try {
    const sched::NoParking no_parking{context_.connection.scheduler()};
    if (write.revise != nullptr) {
      revision = (*write.revise)(state, next, write.expiry);
    } else if ((*write.edit)(state.is_present ? std::optional{state.value} : std::nullopt, next)) {
      revision = Revision::kSet;
    }
    check_value_size(next.size());
  } catch (...) {
    write.failure = std::current_exception();
    return false;
  }
  if (revision == Revision::kKeep || (revision != Revision::kSet && !state.is_present))
    return false;
  if (revision == Revision::kErase) return adopt(write, plan, {Action::kErase});
  if (revision == Revision::kSet)
    return adopt(write, plan, {Action::kSet, next, nullptr, write.expiry});
  return adopt(write, plan, {Action::kSet, state.value, nullptr, write.expiry, Reserve::kUse});
}

bool WriteBatch::adopt(Write& write, Plan& plan, const Plan& computed) {
  const RecordContents contents{
      .key = write.key, .value = computed.value, .expiry = computed.expiry};
  if (write.reserve_copies != nullptr && computed.action == Action::kSet &&
      !(*write.reserve_copies)(contents.size(), computed.reserve))
    return false;
  const bool has_new_value = plan.action == Action::kSet && plan.reserve == Reserve::kKeep;
  plan = computed;
  if (has_new_value) plan.reserve = Reserve::kKeep;
  return true;
}

void WriteBatch::answer_overwritten() {
  for (Write* write = &leader_; write != sealed_->next; write = write->next) write->result = true;
  answer_sealed();
}

void WriteBatch::fail_applied(const std::exception_ptr& failure) {
  for (Write* write = &leader_; write != nullptr; write = write->next) write->failure = failure;
  answer_applied();
}

void WriteBatch::answer_joiners_through(const Write& final) {
  for (const Write* answered = &leader_; answered != &final;) {
    Write& joiner = *leader_.next;
    leader_.next = joiner.next;
    joiner.answered = true;
    context_.connection.scheduler().unpark_boosted(*joiner.fiber);
    ++context_.counters.combined_locally;
    answered = &joiner;
  }
}

}  // namespace pippin::kv
