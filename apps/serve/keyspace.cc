#include "apps/serve/keyspace.h"

#include <pippin/size.h>

#include "kv/together.h"
#include "kv/txn/run.h"

namespace pippin::serve {

using Use = kv::Lookahead::Use;

void Keyspace::foresee(std::span<const Step> steps) {
  if (steps.size() < 2) return;
  ahead_.reset();
  client_ = kv::Client::Use{share_.sole_client()};
  if (!client_) return;
  ahead_ = client_->lookaheads().take(*client_);
  try {
    ahead_->start(steps_ = steps);
  } catch (const Error&) {
    ahead_.reset();  // Each command will meet the obstacle, and report it.
  }
}

void Keyspace::look(std::string_view key, FunctionRef<void(const kv::Holding&)> take) {
  run_ != nullptr ? take(run_->look(key)) : share_.look(key, take);
}

void Keyspace::read_together(std::span<const std::string_view> keys,
                             FunctionRef<void(std::size_t, const Entry&)> take) {
  if (keys.size() == 1) return read(keys[0], [&](const Entry& entry) { take(0, entry); });
  if (const kv::Client::Use client{share_.sole_client()};
      client && run_ == nullptr && keys.size() <= kv::Lookahead::kMostSteps) {
    std::array<Step, kv::Lookahead::kMostSteps> steps;
    for (std::size_t i = 0; i < keys.size(); ++i) steps[i] = {keys[i], Use::kRead};
    const auto together = client->lookaheads().take(*client);
    together->start({steps.data(), keys.size()});
    if (together->confirm(0) == keys.size()) {
      for (std::size_t i = 0; i < keys.size(); ++i) take(i, Entry::of(together->holding(i)));
      return;
    }
  }
  atomically({}, [&] {
    run_->fetch(keys);
    for (std::size_t i = 0; i < keys.size(); ++i) take(i, Entry::of(run_->look(keys[i])));
  });
}

void Keyspace::put(std::string_view key, std::string_view value, const Envelope& envelope,
                   Expiry expiry) {
  if (lies_bare(value, envelope)) [[likely]]
    return put_wrapped(key, value, expiry);
  std::string stored{value};
  wrap(stored, envelope);
  put_wrapped(key, stored, expiry);
}

void Keyspace::put_wrapped(std::string_view key, std::string_view stored, Expiry expiry) {
  kv::check_value_size(stored.size());
  if (run_ != nullptr) return write_in_run(key, stored, expiry);
  const std::optional<std::size_t> step = foreseen(key, Use::kOverwrite);
  if (step && ahead_->overwrite(*step, stored, expiry)) return;
  perform({share_.key_of(key), kv::Operation::kPut, stored, nullptr, expiry});
}

bool Keyspace::erase(std::string_view key) {
  if (run_ == nullptr) return perform({share_.key_of(key), kv::Operation::kErase});
  const bool is_present = run_->look(key).is_present;
  if (is_present) run_->write_until(key, std::nullopt, 0);
  return is_present;
}

void Keyspace::revise(std::string_view key, Revise revise) {
  const auto on_holding = [revise](const kv::Holding& old, std::string& next, Expiry& expiry) {
    return revise(Entry::of(old), next, expiry);
  };
  if (run_ == nullptr) {
    const kv::Revise erased{on_holding};
    perform({.key = share_.key_of(key), .operation = kv::Operation::kModify, .revise = &erased});
    return;
  }
  const kv::Holding old = run_->look(key);
  std::string next;
  Expiry expiry = old.expiry;
  const Revision revision = on_holding(old, next, expiry);
  if (revision == Revision::kSet) {
    write_in_run(key, next, expiry);
  } else if (revision == Revision::kRetime && old.is_present) {
    write_in_run(key, std::string{old.value}, expiry);
  } else if (revision == Revision::kErase) {
    erase(key);
  }
}

// A short command can make a long value.
void Keyspace::write_in_run(std::string_view key, std::string_view stored, Expiry expiry) {
  run_->write_until(key, stored, expiry);
  if (run_->written_bytes() <= most_written_) return;
  fail(Errc::kInvalidArgument,
       "the values of the transaction are past the limit of {} (--max-request)",
       format_size(most_written_));
}

bool Keyspace::perform(kv::Write write) {
  if (ahead_) ahead_->interrupt();
  kv::check_key_size(write.key.text.size());
  return share_.perform(write);
}

void Keyspace::atomically(std::span<const std::string_view> keys, FunctionRef<void()> work) {
  if (run_ != nullptr) return work();
  step_ = nullptr;
  share_.transact(keys, [&](kv::Transaction& transaction) {
    const auto leave = [](Keyspace* self) { self->run_ = nullptr; };
    const std::unique_ptr<Keyspace, decltype(leave)> at_the_end{this, leave};
    run_ = &kv::TransactionRun::of(transaction);
    work();
  });
}

Keyspace::Mark Keyspace::mark(std::string_view key) {
  Mark mark;
  const auto note_version = [&](const Entry& entry) { mark.version = entry.version; };
  read(key, note_version);
  if (mark.version != kv::kAbsent) return mark;
  mark.erasure_stamp = share_.erasure_stamp(key);
  read(key, note_version);  // Only an absence after the stamp is guarded by it.
  return mark;
}

bool Keyspace::is_unchanged(std::string_view key, const Mark& mark) {
  return run_->look(key).version == mark.version &&
         (mark.version != kv::kAbsent || run_->erasure_stamp(key) == mark.erasure_stamp);
}

std::size_t Keyspace::erase_all(std::span<const std::string_view> keys) {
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
  kv::do_together(share_.scheduler(), keys.size(), [&](std::size_t i) {
    const bool was_present = erase(keys[i]);
    count += was_present ? 1 : 0;
  });
  return count;
}

void Keyspace::give_way() {
  if (share_.scheduler().is_stopping()) fail(Errc::kCancelled, "the server stops");
  yield();
}

std::uint64_t Keyspace::scan(std::uint64_t cursor, std::size_t count, Visit visit) {
  constexpr std::size_t kMostPagesInVain = 100;
  kv::Position position{.number = cursor};
  for (std::size_t met = 0, pages = 0; met < count && pages < met + kMostPagesInVain; ++pages) {
    give_way();
    const kv::Share::PageLoan page = share_.read_page(position, count - met);
    for (const auto& [key, value, outline] : page->entries) {
      Entry entry = Entry::outline_of(outline.value_or(kv::Holding{}));
      if (!outline) look(key, [&](const kv::Holding& found) { entry = Entry::outline_of(found); });
      if (entry) visit(key, entry);
    }
    met += page->entries.size();
    position = page->position;
    if (position.is_over) return 0;
  }
  return position.number;
}

void Keyspace::for_each(Visit visit) {
  constexpr std::size_t kKeysAtOnce = 1024;
  const std::vector<std::string> met = run_ != nullptr ? run_->keys() : std::vector<std::string>{};
  std::uint64_t cursor = 0;
  do {
    cursor = scan(cursor, kKeysAtOnce, [&](std::string_view key, const Entry& entry) {
      if (!std::ranges::binary_search(met, key, std::less{})) visit(key, entry);
    });
  } while (cursor != 0);
  for (const std::string& key : met) {
    if (const Entry entry = Entry::outline_of(run_->look(key))) visit(key, entry);
  }
}

void Keyspace::flush(std::optional<unsigned> database) {
  constexpr std::size_t kKeysAtOnce = 256;
  std::vector<std::string> doomed;
  const auto erase_doomed = [&] {
    kv::do_together(share_.scheduler(), doomed.size(), [&](std::size_t i) { erase(doomed[i]); });
    doomed.clear();
  };
  for_each([&](std::string_view key, const Entry& /*entry*/) {
    const std::optional<Name> name = Name::of(key);
    if (!name || name->database != database.value_or(name->database)) return;
    if (run_ != nullptr) return run_->write_until(key, std::nullopt, 0);
    doomed.emplace_back(key);
    if (doomed.size() == kKeysAtOnce) erase_doomed();
  });
  erase_doomed();
}

}  // namespace pippin::serve
