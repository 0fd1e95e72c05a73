#include "kv/sync/write_batch.h"

#include "base/fail.h"

namespace pippin::kv {

using Action = WriteBatch::Plan::Action;

void WriteBatch::admit_waiting() {
  for (Write** link = waiting_; *link != nullptr;) {
    Write& write = **link;
    if (write.key.text != key().text) [[unlikely]] {  // Only the hashes are equal.
      link = &write.next;
      continue;
    }
    *link = std::exchange(write.next, nullptr);
    last_ = last_->next = &write;
  }
}

bool WriteBatch::sealed_are_blind() const {
  for (const Write* write = &leader_; write->is_blind(); write = write->next) {
    if (write == sealed_) return true;
  }
  return false;
}

WriteBatch::Plan WriteBatch::apply_in_order(std::optional<std::string_view> old) {
  Plan plan{.value = old.value_or(std::string_view{})};
  bool present = old.has_value();
  for (Write* write = &leader_; write != nullptr; write = write->next) {
    apply_one(*write, plan, present);
    if (write == sealed_ && (plan.action == Action::kNothing || (!old && !present))) return {};
  }
  if (!old && !present) return {Action::kLookAgain};
  return plan;
}

[[gnu::always_inline]] inline void WriteBatch::apply_one(Write& write, Plan& plan, bool& present) {
  switch (write.operation) {
    case Operation::kErase:
      write.result = std::exchange(present, false);
      if (write.result) plan = {Action::kErase};
      return;
    case Operation::kModify:
      write.result = run_edit(write, plan, present);
      present |= write.result;
      return;
    default:
      write.result =
          write.operation == Operation::kPut || present == (write.operation == Operation::kUpdate);
      if (write.result) plan = {Action::kSet, write.value, &write};
      present |= write.result;
  }
}

bool WriteBatch::run_edit(Write& write, Plan& plan, bool present) {
  auto& [first, second] = workshop_.values;
  std::string& next = plan.value.data() == first.data() ? second : first;
  next.clear();
  if (write.failure) write.failure = nullptr;
  try {
    const sched::NoParking no_parking{workshop_.scheduler};
    if (!(*write.edit)(present ? std::optional{plan.value} : std::nullopt, next)) return false;
    check_value_size(next.size());
  } catch (...) {
    write.failure = std::current_exception();
    return false;
  }
  plan = {Action::kSet, next};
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

void WriteBatch::answer_followers_through(const Write& final) {
  for (const Write* answered = &leader_; answered != &final;) {
    Write& follower = *leader_.next;
    leader_.next = follower.next;
    follower.answered = true;
    workshop_.scheduler.unpark_ahead(*follower.fiber);
    ++workshop_.counters.combined_locally;
    answered = &follower;
  }
}

}  // namespace pippin::kv
