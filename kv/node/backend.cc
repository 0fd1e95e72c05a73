#include "kv/node/backend.h"

#include "base/text.h"
#include "runtime/metrics.h"
#include "sched/parallel_for.h"

namespace pippin::kv {

Expiry Backend::expiry_of(Ttl ttl) const {
  if (!ttl) return 0;
  check_ttl(ttl);
  return clock_->now_ms() + static_cast<Expiry>(std::max<std::int64_t>(ttl->count(), 0));
}

bool Backend::read(std::string_view key, std::string& value) {
  bool is_present = false;
  look(key, [&](const ValueView& found) {
    is_present = found.is_present;
    if (is_present) value = found.value;
  });
  return is_present;
}

std::optional<Item> Backend::get_item(std::string_view key) {
  if (admit_call(key)) {
    const auto found = std::make_shared<std::optional<Item>>();
    detached_operations_.run([this, found, copy = std::string{key}] { *found = get_item(copy); },
                             false);
    return std::move(*found);
  }
  std::optional<Item> item;
  look(key, [&](const ValueView& found) {
    if (!found.is_present) return;
    item = {std::string{found.value}, found.version};
    if (found.expiry == 0) return;
    item->ttl.emplace(found.expiry - std::min(clock_->now_ms(), found.expiry));
  });
  return item;
}

std::int64_t Backend::add(std::string_view key, std::int64_t amount) {
  std::int64_t sum = 0;
  modify(key, [&](std::optional<std::string_view> old, std::string& next) {
    const std::optional<std::int64_t> number = parse_integer<std::int64_t>(old.value_or("0"));
    if (!number) {
      fail(Errc::kInvalidArgument,
           "cannot add to the key {}: its value {} is no decimal number of 64 bits", quote(key),
           quote(*old));
    }
    if (__builtin_add_overflow(*number, amount, &sum)) {
      fail(Errc::kInvalidArgument,
           "cannot add {} to the {} of the key {}: the sum needs more than 64 bits", amount,
           *number, quote(key));
    }
    fmt::format_to(std::back_inserter(next), "{}", sum);
    return true;
  });
  return sum;
}

void Backend::get_batch(std::span<const std::string_view> keys,
                        std::span<std::optional<std::string>> values) {
  scheduler_.check_may_park();
  for (const std::string_view key : keys) check_key_size(key.size());
  KeySet unanswered;
  unanswered.set();
  if (keys.size() > 1) read_most(keys, values, unanswered);
  if (unanswered.none()) [[likely]]
    return;
  std::array<std::uint8_t, kBatchSize> rest;  // NOLINT(*-init)
  std::size_t count = 0;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (unanswered[i]) rest[count++] = static_cast<std::uint8_t>(i);
  }
  parallel_for(scheduler_, scheduler_.current().inherited, count, [&](std::size_t i) {
    std::optional<std::string>& value = values[rest[i]];
    if (!get(keys[rest[i]], value ? *value : value.emplace())) value.reset();
  });
}

template <class Work>
void Backend::work_on(PageLoan& page, Work work) {
  const bool is_detached = admit_call({});
  scheduler_.yield_if_due();
  if (!is_detached) return work(*page);
  const auto shared = std::make_shared<PageLoan>(std::move(page));
  detached_operations_.run([shared, work] { work(**shared); }, false);
  page = std::move(*shared);
}

Backend::PageLoan Backend::read_page(const Position& position, std::size_t wanted) {
  PageLoan page = take_page();
  page->position = position;
  work_on(page, [this, wanted](Page& own) { fill(own, wanted); });
  return page;
}

std::size_t Backend::scan(const Range& range, Store::Visit visit) {
  if (const Description store = describe(); !store.ordered) {
    fail(Errc::kInvalidArgument,
         "the {} index keeps no order to scan by; create the store with the tree index, or use a "
         "cursor",
         store.index);
  }
  PageLoan page = take_page();
  page->start(range);
  std::size_t visited = 0;
  std::string spare;
  while (visited < range.limit && !page->position.is_over) {
    work_on(page, [this, wanted = range.limit - visited](Page& own) { fill(own, wanted); });
    for (const auto& [key, value, outline] : page->entries) {
      if (!value && !get(key, spare)) continue;
      ++visited;
      if (!visit(key, value.value_or(spare)) || visited == range.limit) return visited;
    }
  }
  return visited;
}

std::uint64_t Backend::count_keys() {
  PageLoan page = take_page();
  page->start({});
  const auto keys = std::make_shared<std::uint64_t>();
  while (!page->position.is_over) work_on(page, [this, keys](Page& own) { *keys += count(own); });
  return *keys;
}

void Backend::compact() {
  run_to_completion([this] { collect_all(); });
}

void Backend::run_to_completion(const std::function<void()>& work) {
  admit_call({}) ? detached_operations_.run(work, false) : work();
}

void Backend::report(runtime::Metrics& metrics) const {
  metrics.counter({"pippin_store_transactions_total", "Transactions that took effect."},
                  counters_.transactions);
  metrics.counter({"pippin_store_transaction_retries_total",
                   "Attempts of a transaction that were aborted and repeated."},
                  counters_.transaction_retries);
}

}  // namespace pippin::kv
