#include "kv/store/session.h"

#include <pippin/size.h>

#include "base/scope_guard.h"
#include "kv/store/open.h"
#include "kv/store/transaction_attempt.h"
#include "sched/parallel_for.h"

namespace pippin::kv {

bool StoreSession::has_cheap_order(Backend& backend) {
  const Client* const client = backend.sole_client();
  return client != nullptr && client->connection().traits().keeps_order &&
         client->index().is_hashed();
}

void StoreSession::announce(std::span<const Step> steps) {
  steps_ = steps;
  run_start_ = run_end_ = 0;
  next_run_ = SIZE_MAX;
  if (steps.size() < 2) return;
  pipeliner_.reset();
  client_ = ClientRef{backend_.sole_client()};
  next_run_ = 0;
  if (!client_) return;
  pipeliner_ = client_->pipeliners().take(*client_);
  if (std::ranges::find(steps, Use::kOther, &Step::use) != steps.end()) pipeliner_->warm(steps);
}

std::size_t StoreSession::length_of_run(std::size_t first) const {
  bool may_put = true;
  std::size_t length = 0;
  for (const Step& step : steps_.subspan(first, std::min(longest_run_, steps_.size() - first))) {
    const bool fits =
        step.use == Use::kGet || step.use == Use::kGetFirst || (step.use == Use::kPut && may_put);
    if (!pipeliner_ && (step.use == Use::kPut) != (steps_[first].use == Use::kPut)) break;
    if (!fits || step.key.size() > kMaxKeySize) break;
    may_put &= step.use != Use::kGetFirst;
    ++length;
  }
  return length;
}

// What was prepared for the steps behind a failed one is wasted. So runs get shorter while they
// fail, as they do on contended keys and long values, and then rarer.
void StoreSession::start_run(std::size_t first) {
  const std::size_t length = length_of_run(first);
  if (length < 2) return;
  const std::span<const Step> run = steps_.subspan(first, length);
  const std::size_t done = pipeliner_ ? pipeliner_->run(run) : cluster_pipeliner_.run(run);
  run_start_ = first;
  next_run_ = run_end_ = first + done;
  if (done == length) {
    longest_run_ = std::min(4 * longest_run_, kMostSteps);
    return;
  }
  longest_run_ = std::min(std::max(longest_run_ / 2, 2 * done + 2), kMostSteps);
  rest_after_failure_ = done == 0 ? std::min(2 * rest_after_failure_, kMostSteps) : 1;
  next_run_ += std::max<std::size_t>(rest_after_failure_ / 2, 1);
}

void StoreSession::interrupt_run() {
  run_end_ = 0;
  turn_ = kNoTurn;
}

void StoreSession::look(std::string_view key, FunctionRef<void(const ValueView&)> take) {
  attempt_ != nullptr ? take(attempt_->look(key)) : backend_.look(key, take);
}

void StoreSession::get_together(std::span<const std::string_view> keys,
                                FunctionRef<void(std::size_t, const ValueView&)> take) {
  if (keys.size() == 1) return get(keys[0], [&](const ValueView& found) { take(0, found); });
  if (const ClientRef client{backend_.sole_client()};
      client && attempt_ == nullptr && keys.size() <= kMostSteps) {
    const auto together = client->pipeliners().take(*client);
    if (together->get_at_once(keys)) {
      for (std::size_t i = 0; i < keys.size(); ++i) take(i, together->view(i));
      return;
    }
  }
  atomically({}, [&] {
    attempt_->fetch(keys);
    for (std::size_t i = 0; i < keys.size(); ++i) take(i, attempt_->look(keys[i]));
  });
}

void StoreSession::set(std::string_view key, std::string_view value, Expiry expiry) {
  check_value_size(value.size());
  if (attempt_ != nullptr) return write_in_transaction(key, value, expiry);
  if (const std::size_t step = std::exchange(turn_, kNoTurn);
      step != kNoTurn && steps_[step].use == Use::kPut) {
    result_of(step);
    return;
  }
  perform({backend_.key_of(key), Operation::kPut, value, nullptr, expiry});
}

void StoreSession::set_in_order(const Store::Pairs& pairs, Expiry expiry) {
  const Shield shield;
  std::array<Step, kMostSteps> steps;
  for (std::size_t first = 0; first < pairs.size(); first += steps.size()) {
    const std::size_t count = std::min(steps.size(), pairs.size() - first);
    for (std::size_t i = 0; i < count; ++i)
      steps[i] = {pairs[first + i].first, Use::kPut, pairs[first + i].second, expiry};
    announce({steps.data(), count});
    for (std::size_t i = 0; i < count; ++i) {
      turn_to(i);
      set(steps[i].key, steps[i].value, expiry);
    }
  }
}

bool StoreSession::erase(std::string_view key) {
  if (attempt_ == nullptr) return perform({backend_.key_of(key), Operation::kErase});
  const bool is_present = attempt_->look(key).is_present;
  if (is_present) attempt_->write_until(key, std::nullopt, 0);
  return is_present;
}

void StoreSession::modify(std::string_view key, Revise revise) {
  if (attempt_ == nullptr) {
    perform({.key = backend_.key_of(key), .operation = Operation::kModify, .revise = &revise});
    return;
  }
  const ValueView old = attempt_->look(key);
  std::string next;
  Expiry expiry = old.expiry;
  const Revision revision = revise(old, next, expiry);
  if (revision == Revision::kSet) {
    write_in_transaction(key, next, expiry);
  } else if (revision == Revision::kRetime && old.is_present) {
    write_in_transaction(key, std::string{old.value}, expiry);
  } else if (revision == Revision::kErase) {
    erase(key);
  }
}

// The limit on the size of a request does not bound a transaction's writes, because a short command
// can produce a long value.
void StoreSession::write_in_transaction(std::string_view key, std::string_view value,
                                        Expiry expiry) {
  attempt_->write_until(key, value, expiry);
  if (attempt_->written_bytes() <= most_written_) return;
  fail(Errc::kInvalidArgument,
       "the values of the transaction are past the limit of {} (--max-request)",
       format_size(most_written_));
}

bool StoreSession::perform(Write write) {
  interrupt_run();
  check_key_size(write.key.text.size());
  return backend_.perform(write);
}

void StoreSession::atomically(std::span<const std::string_view> keys, FunctionRef<void()> work) {
  if (attempt_ != nullptr) return work();
  interrupt_run();
  TransactionAttempt::repeat(backend_, keys, [&](Transaction& transaction) {
    const ScopeGuard leave{[this] { attempt_ = nullptr; }};
    attempt_ = &TransactionAttempt::of(transaction);
    work();
  });
}

StoreSession::Mark StoreSession::mark(std::string_view key) {
  Mark mark;
  const auto note_version = [&](const ValueView& entry) { mark.version = entry.version; };
  get(key, note_version);
  if (mark.version != kAbsent) return mark;
  mark.erasure_stamp = backend_.erasure_stamp(key);
  // Read again, since the stamp only guards an absence that was seen after it.
  get(key, note_version);
  return mark;
}

bool StoreSession::is_unchanged(std::string_view key, const Mark& mark) {
  return attempt_->look(key).version == mark.version &&
         (mark.version != kAbsent || attempt_->erasure_stamp(key) == mark.erasure_stamp);
}

std::size_t StoreSession::erase_all(std::span<const std::string_view> keys) {
  if (keys.size() == 1) return erase(keys[0]) ? 1 : 0;
  std::size_t count = 0;
  try {
    atomically(keys, [&] {
      count = static_cast<std::size_t>(
          std::ranges::count_if(keys, [this](auto key) { return erase(key); }));
    });
    return count;
  } catch (const Error& error) {
    if (error.code() != Errc::kFull || attempt_ != nullptr) throw;
  }
  count = 0;
  parallel_for(backend_.scheduler(), keys.size(), [&](std::size_t i) {
    const bool was_present = erase(keys[i]);
    count += was_present ? 1 : 0;
  });
  return count;
}

void StoreSession::yield_or_stop() {
  if (backend_.scheduler().is_stopping()) fail(Errc::kCancelled, "the server stops");
  yield();
}

std::uint64_t StoreSession::visit_some(std::uint64_t cursor, std::size_t count, Visit visit) {
  constexpr std::size_t kLongestOutline = 64;
  constexpr std::size_t kMostPagesInVain = 100;
  Position position{.number = cursor};
  for (std::size_t met = 0, pages = 0; met < count && pages < met + kMostPagesInVain; ++pages) {
    yield_or_stop();
    const Backend::PageLoan page = backend_.read_page(position, count - met);
    for (const auto& [key, value, outline] : page->entries) {
      ValueView entry = outline.value_or(ValueView{});
      std::string start;
      if (!outline)
        look(key, [&](const ValueView& found) {
          entry = found;
          entry.value = start = found.value.substr(0, kLongestOutline);
        });
      if (entry.is_present) visit(key, entry);
    }
    met += page->entries.size();
    position = page->position;
    if (position.is_over) return 0;
  }
  return position.number;
}

void StoreSession::visit_all(Visit visit) {
  constexpr std::size_t kKeysAtOnce = 1024;
  const std::vector<std::string> met =
      attempt_ != nullptr ? attempt_->keys() : std::vector<std::string>{};
  std::uint64_t cursor = 0;
  do {
    cursor = visit_some(cursor, kKeysAtOnce, [&](std::string_view key, const ValueView& entry) {
      if (!std::ranges::binary_search(met, key, std::less{})) visit(key, entry);
    });
  } while (cursor != 0);
  for (const std::string& key : met) {
    if (const ValueView entry = attempt_->look(key); entry.is_present) visit(key, entry);
  }
}

void StoreSession::erase_if(FunctionRef<bool(std::string_view)> is_doomed) {
  constexpr std::size_t kKeysAtOnce = 256;
  std::vector<std::string> doomed;
  const auto erase_doomed = [&] {
    parallel_for(backend_.scheduler(), doomed.size(), [&](std::size_t i) { erase(doomed[i]); });
    doomed.clear();
  };
  visit_all([&](std::string_view key, const ValueView& /*entry*/) {
    if (!is_doomed(key)) return;
    if (attempt_ != nullptr) return attempt_->write_until(key, std::nullopt, 0);
    doomed.emplace_back(key);
    if (doomed.size() == kKeysAtOnce) erase_doomed();
  });
  erase_doomed();
}

}  // namespace pippin::kv
