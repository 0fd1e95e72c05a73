#include "kv/node/detached_operations.h"

#include "base/fail.h"
#include "kv/node/backend.h"

namespace pippin::kv {

bool Errands::run(const Write& call, std::string* found) {
  Errand& errand = take_idle();
  errand.operation = call.operation;
  errand.key = call.key.text;
  errand.value = call.value;
  errand.edit = call.edit;
  errand.expiry = call.expiry;
  errand.version = call.version;
  return see_through(errand, call.operation != Operation::kGet, found);
}

void Errands::run(std::function<void()> work, bool commits) {
  Errand& errand = take_idle();
  errand.work = std::move(work);
  see_through(errand, commits, nullptr);
}

void Errands::drop(std::shared_ptr<void> owned) noexcept {
  try {
    scheduler_.spawn(runners_, {sched::Role::kService},
                     [owned = std::move(owned)]() mutable { owned.reset(); });
  } catch (const std::exception&) {
    // Then this fiber has dropped it.
  }
}

bool Errands::see_through(Errand& errand, bool commits, std::string* found) {
  try {
    const Priority priority = scheduler_.current().lineage.priority;
    scheduler_.spawn(runners_, {sched::Role::kService, priority},
                     [this, &errand] { carry_out(errand); });
  } catch (...) {
    recycle(errand);
    throw;
  }
  errand.caller = &scheduler_.current();
  errand.begun = errand.done = false;

  static constexpr sched::WaitKind kStore{"a store", sched::Reach::kWorld};
  if (!scheduler_.await({&kStore}, errand.done)) {
    errand.caller = nullptr;
    ++given_up_;
    if (!errand.begun || !commits || scheduler_.is_stopping()) throw Cancelled{};
    fail(Errc::kOutcomeUnknown, "{} ran out of time half way, and may still take effect",
         errand.work ? "a transaction" : "a write to the key " + quote(errand.key));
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
    if (errand.begun && errand.work) {
      errand.work();
    } else if (errand.begun && errand.operation == Operation::kGet) {
      errand.answer = share_.get(errand.key, errand.value);
    } else if (errand.begun) {
      const Store::Edit guarded{edit};
      Write write{share_.key_of(errand.key),
                  errand.operation,
                  errand.value,
                  &guarded,
                  errand.expiry,
                  errand.version};
      errand.answer = share_.perform(write);
    }
  } catch (...) {
    errand.failure = std::current_exception();
  }
  errand.done = true;
  if (errand.caller != nullptr) return scheduler_.unpark_ahead(*errand.caller);
  --given_up_;
  throttled_.dismiss_all();
  errand.failure = nullptr;
  recycle(errand);
}

Errands::Errand& Errands::take_idle() {
  // While the memory node stands still, callers that keep giving up must not use up the core.
  constexpr std::size_t kMostGivenUp = 16'384;
  while (given_up_ >= kMostGivenUp) throttled_.wait_cancellably();
  if (idle_.empty()) return all_.emplace_back();
  Errand& errand = *idle_.back();
  idle_.pop_back();
  return errand;
}

void Errands::recycle(Errand& errand) {
  constexpr std::size_t kLargestKept = 16 * kKiB;
  if (errand.value.capacity() > kLargestKept) std::string{}.swap(errand.value);
  const std::function<void()> done = std::exchange(errand.work, nullptr);  // Its end may park.
  idle_.push_back(&errand);
}

}  // namespace pippin::kv
