#include "kv/errands.h"

#include "base/fail.h"
#include "kv/client.h"

namespace pippin::kv {

bool Errands::run(Operation operation, std::string_view key, std::string_view value,
                  const Store::Edit* edit, std::string* found) {
  // While the memory node stands still, callers that keep giving up must not use up the core.
  constexpr std::size_t kMostGivenUp = 16'384;
  while (given_up_ >= kMostGivenUp) sleep_for(std::chrono::milliseconds{1});

  Errand& errand = take_idle();
  try {
    errand.key = key;
    errand.value = value;
    const Priority priority = scheduler_.current().lineage.priority;
    scheduler_.spawn(runners_, {sched::Role::kService, priority},
                     [this, &errand] { carry_out(errand); });
  } catch (...) {
    recycle(errand);
    throw;
  }
  errand.operation = operation;
  errand.edit = edit;
  errand.caller = &scheduler_.current();
  errand.begun = errand.done = false;

  static constexpr sched::WaitKind kStore{"a store", sched::Reach::kWorld};
  if (!scheduler_.await({&kStore}, errand.done)) {
    errand.caller = nullptr;
    ++given_up_;
    if (!errand.begun || operation == Operation::kGet || scheduler_.is_stopping())
      throw Cancelled{};
    fail(Errc::kOutcomeUnknown,
         "a write to the key {} ran out of time half way, and may still take effect", quote(key));
  }
  const bool answer = errand.answer;
  const std::exception_ptr failure = std::exchange(errand.failure, nullptr);
  if (found != nullptr && answer && !failure) found->swap(errand.value);
  recycle(errand);
  if (failure) std::rethrow_exception(failure);
  return answer;
}

void Errands::carry_out(Errand& errand) {
  const auto edit = [&](std::optional<std::string_view> old, std::string& next) {
    return errand.caller != nullptr && (*errand.edit)(old, next);
  };
  errand.begun = errand.caller != nullptr;
  try {
    if (errand.begun) {
      errand.answer = errand.operation == Operation::kGet ? client_.get(errand.key, errand.value)
                      : errand.operation == Operation::kModify
                          ? client_.modify(errand.key, edit)
                          : client_.write(errand.operation, errand.key, errand.value);
    }
  } catch (...) {
    errand.failure = std::current_exception();
  }
  errand.done = true;
  if (errand.caller != nullptr) return scheduler_.unpark_ahead(*errand.caller);
  --given_up_;
  errand.failure = nullptr;
  recycle(errand);
}

Errands::Errand& Errands::take_idle() {
  if (idle_.empty()) return all_.emplace_back();
  Errand& errand = *idle_.back();
  idle_.pop_back();
  return errand;
}

void Errands::recycle(Errand& errand) {
  constexpr std::size_t kLargestKept = 16 * kKiB;
  if (errand.value.capacity() > kLargestKept) std::string{}.swap(errand.value);
  idle_.push_back(&errand);
}

}  // namespace pippin::kv
