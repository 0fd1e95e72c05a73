#include "kv/store/session.h"

#include <pippin/size.h>

#include "base/scope_guard.h"
#include "kv/store/open.h"
#include "kv/store/transaction_attempt.h"
#include "sched/parallel_for.h"

namespace pippin::kv {

StoreSession::StoreSession(const Store& store, std::size_t most_written)
    : backend_{backend_of(store)}, most_written_{most_written} {}

void StoreSession::prefetch(std::span<const Step> steps) {
  if (steps.size() < 2) return;
  prefetcher_.reset();
  client_ = ClientRef{backend_.sole_client()};
  if (!client_) return;
  prefetcher_ = client_->prefetchers().take(*client_);
  try {
    prefetcher_->start(steps_ = steps);
  } catch (const Error&) {
    // Without prefetching, each command will hit the error itself and report it.
    prefetcher_.reset();
  }
}

void StoreSession::look(std::string_view key, FunctionRef<void(const ValueView&)> take) {
  attempt_ != nullptr ? take(attempt_->look(key)) : backend_.look(key, take);
}

void StoreSession::get_together(std::span<const std::string_view> keys,
                                FunctionRef<void(std::size_t, const ValueView&)> take) {
  if (keys.size() == 1) return get(keys[0], [&](const ValueView& found) { take(0, found); });
  if (const ClientRef client{backend_.sole_client()};
      client && attempt_ == nullptr && keys.size() <= Prefetcher::kMostSteps) {
    std::array<Step, Prefetcher::kMostSteps> steps;
    for (std::size_t i = 0; i < keys.size(); ++i) steps[i] = {keys[i], Use::kRead};
    const auto together = client->prefetchers().take(*client);
    together->start({steps.data(), keys.size()});
    if (together->confirm(0) == keys.size()) {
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
  const std::optional<std::size_t> step = prefetched(key, Use::kOverwrite);
  if (step && prefetcher_->overwrite(*step, value, expiry)) return;
  perform({backend_.key_of(key), Operation::kPut, value, nullptr, expiry});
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
  if (prefetcher_) prefetcher_->interrupt();
  check_key_size(write.key.text.size());
  return backend_.perform(write);
}

void StoreSession::atomically(std::span<const std::string_view> keys, FunctionRef<void()> work) {
  if (attempt_ != nullptr) return work();
  step_ = nullptr;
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
