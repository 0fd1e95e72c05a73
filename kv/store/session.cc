#include "kv/store/session.h"

#include <pippin/size.h>

#include "base/scope_guard.h"
#include "kv/store/open.h"
#include "kv/store/transaction_attempt.h"
#include "sched/parallel_for.h"

namespace pippin::kv {

StoreSession::StoreSession(const Store& store, std::size_t most_written)
    : share_{backend_of(store)}, most_written_{most_written} {}

void StoreSession::foresee(std::span<const Step> steps) {
  if (steps.size() < 2) return;
  ahead_.reset();
  client_ = ClientRef{share_.sole_client()};
  if (!client_) return;
  ahead_ = client_->lookaheads().take(*client_);
  try {
    ahead_->start(steps_ = steps);
  } catch (const Error&) {
    ahead_.reset();  // Each command will meet the obstacle, and report it.
  }
}

void StoreSession::look(std::string_view key, FunctionRef<void(const Holding&)> take) {
  run_ != nullptr ? take(run_->look(key)) : share_.look(key, take);
}

void StoreSession::get_together(std::span<const std::string_view> keys,
                                FunctionRef<void(std::size_t, const Holding&)> take) {
  if (keys.size() == 1) return get(keys[0], [&](const Holding& found) { take(0, found); });
  if (const ClientRef client{share_.sole_client()};
      client && run_ == nullptr && keys.size() <= Lookahead::kMostSteps) {
    std::array<Step, Lookahead::kMostSteps> steps;
    for (std::size_t i = 0; i < keys.size(); ++i) steps[i] = {keys[i], Use::kRead};
    const auto together = client->lookaheads().take(*client);
    together->start({steps.data(), keys.size()});
    if (together->confirm(0) == keys.size()) {
      for (std::size_t i = 0; i < keys.size(); ++i) take(i, together->holding(i));
      return;
    }
  }
  atomically({}, [&] {
    run_->fetch(keys);
    for (std::size_t i = 0; i < keys.size(); ++i) take(i, run_->look(keys[i]));
  });
}

void StoreSession::set(std::string_view key, std::string_view value, Expiry expiry) {
  check_value_size(value.size());
  if (run_ != nullptr) return write_in_run(key, value, expiry);
  const std::optional<std::size_t> step = foreseen(key, Use::kOverwrite);
  if (step && ahead_->overwrite(*step, value, expiry)) return;
  perform({share_.key_of(key), Operation::kPut, value, nullptr, expiry});
}

bool StoreSession::erase(std::string_view key) {
  if (run_ == nullptr) return perform({share_.key_of(key), Operation::kErase});
  const bool is_present = run_->look(key).is_present;
  if (is_present) run_->write_until(key, std::nullopt, 0);
  return is_present;
}

void StoreSession::modify(std::string_view key, Revise revise) {
  if (run_ == nullptr) {
    perform({.key = share_.key_of(key), .operation = Operation::kModify, .revise = &revise});
    return;
  }
  const Holding old = run_->look(key);
  std::string next;
  Expiry expiry = old.expiry;
  const Revision revision = revise(old, next, expiry);
  if (revision == Revision::kSet) {
    write_in_run(key, next, expiry);
  } else if (revision == Revision::kRetime && old.is_present) {
    write_in_run(key, std::string{old.value}, expiry);
  } else if (revision == Revision::kErase) {
    erase(key);
  }
}

// A short command can make a long value.
void StoreSession::write_in_run(std::string_view key, std::string_view value, Expiry expiry) {
  run_->write_until(key, value, expiry);
  if (run_->written_bytes() <= most_written_) return;
  fail(Errc::kInvalidArgument,
       "the values of the transaction are past the limit of {} (--max-request)",
       format_size(most_written_));
}

bool StoreSession::perform(Write write) {
  if (ahead_) ahead_->interrupt();
  check_key_size(write.key.text.size());
  return share_.perform(write);
}

void StoreSession::atomically(std::span<const std::string_view> keys, FunctionRef<void()> work) {
  if (run_ != nullptr) return work();
  step_ = nullptr;
  TransactionRun::repeat(share_, keys, [&](Transaction& transaction) {
    const ScopeGuard leave{[this] { run_ = nullptr; }};
    run_ = &TransactionRun::of(transaction);
    work();
  });
}

StoreSession::Mark StoreSession::mark(std::string_view key) {
  Mark mark;
  const auto note_version = [&](const Holding& entry) { mark.version = entry.version; };
  get(key, note_version);
  if (mark.version != kAbsent) return mark;
  mark.erasure_stamp = share_.erasure_stamp(key);
  get(key, note_version);  // Only an absence after the stamp is guarded by it.
  return mark;
}

bool StoreSession::is_unchanged(std::string_view key, const Mark& mark) {
  return run_->look(key).version == mark.version &&
         (mark.version != kAbsent || run_->erasure_stamp(key) == mark.erasure_stamp);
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
    if (error.code() != Errc::kFull || run_ != nullptr) throw;
  }
  count = 0;
  do_together(share_.scheduler(), keys.size(), [&](std::size_t i) {
    const bool was_present = erase(keys[i]);
    count += was_present ? 1 : 0;
  });
  return count;
}

void StoreSession::give_way() {
  if (share_.scheduler().is_stopping()) fail(Errc::kCancelled, "the server stops");
  yield();
}

std::uint64_t StoreSession::visit_some(std::uint64_t cursor, std::size_t count, Visit visit) {
  constexpr std::size_t kLongestOutline = 64;
  constexpr std::size_t kMostPagesInVain = 100;
  Position position{.number = cursor};
  for (std::size_t met = 0, pages = 0; met < count && pages < met + kMostPagesInVain; ++pages) {
    give_way();
    const Share::PageLoan page = share_.read_page(position, count - met);
    for (const auto& [key, value, outline] : page->entries) {
      Holding entry = outline.value_or(Holding{});
      std::string start;
      if (!outline)
        look(key, [&](const Holding& found) {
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
  const std::vector<std::string> met = run_ != nullptr ? run_->keys() : std::vector<std::string>{};
  std::uint64_t cursor = 0;
  do {
    cursor = visit_some(cursor, kKeysAtOnce, [&](std::string_view key, const Holding& entry) {
      if (!std::ranges::binary_search(met, key, std::less{})) visit(key, entry);
    });
  } while (cursor != 0);
  for (const std::string& key : met) {
    if (const Holding entry = run_->look(key); entry.is_present) visit(key, entry);
  }
}

void StoreSession::erase_if(FunctionRef<bool(std::string_view)> is_doomed) {
  constexpr std::size_t kKeysAtOnce = 256;
  std::vector<std::string> doomed;
  const auto erase_doomed = [&] {
    do_together(share_.scheduler(), doomed.size(), [&](std::size_t i) { erase(doomed[i]); });
    doomed.clear();
  };
  visit_all([&](std::string_view key, const Holding& /*entry*/) {
    if (!is_doomed(key)) return;
    if (run_ != nullptr) return run_->write_until(key, std::nullopt, 0);
    doomed.emplace_back(key);
    if (doomed.size() == kKeysAtOnce) erase_doomed();
  });
  erase_doomed();
}

}  // namespace pippin::kv
