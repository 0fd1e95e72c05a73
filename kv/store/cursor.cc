#include <deque>

#include <pippin/kv/store.h>

#include "kv/node/backend.h"
#include "kv/store/open.h"

namespace pippin::kv {

struct Cursor::State {
  /// If `value` is not set, the page did not include the value, and it must still be read.
  struct Entry {
    std::string key;
    std::optional<std::string> value;
    Expiry expiry = 0;
  };

  Store store;
  Position position{};
  std::deque<Entry> ahead{};
  Entry current{};
};

Cursor Store::cursor() const {
  return Cursor{std::make_unique<Cursor::State>(Cursor::State{*this})};
}

Cursor::Cursor(std::unique_ptr<State> state) : state_{std::move(state)} {}
Cursor::Cursor(Cursor&&) noexcept = default;
Cursor& Cursor::operator=(Cursor&&) noexcept = default;
Cursor::~Cursor() = default;

Cursor::State& Cursor::state() const {
  if (!state_) fail(Errc::kMisuse, "this cursor was moved from");
  return *state_;
}

// If a call throws or is canceled, the cursor keeps its position, so the next call skips no key.
bool Cursor::next() {
  auto& [store, position, ahead, current] = state();
  for (current = {}; !current.value; ahead.pop_front()) {
    while (ahead.empty()) {
      if (position.is_over) return false;
      const Backend::PageLoan page = backend_of(store).read_page(position, SIZE_MAX);
      for (const Page::Entry& entry : page->entries) {
        ahead.push_back({std::string{entry.key}, std::optional<std::string>{entry.value},
                         entry.outline.value_or(ValueView{}).expiry});
      }
      position = page->position;
    }
    if (State::Entry& entry = ahead.front(); !entry.value) {
      if (std::optional<Item> item = store.get_item(entry.key)) {
        entry.value = std::move(item->value);
        entry.expiry = backend_of(store).expiry_of(item->ttl);
      }
    }
    if (ahead.front().value) current = std::move(ahead.front());
  }
  return true;
}

std::string_view Cursor::key() const { return state().current.key; }

Ttl Cursor::ttl() const {
  const Expiry expiry = state().current.expiry;
  if (expiry == 0) return {};
  const Expiry now = backend_of(state().store).clock().now_ms();
  return std::chrono::milliseconds{expiry - std::min(now, expiry)};
}

std::string_view Cursor::value() const {
  const std::optional<std::string>& value = state().current.value;
  return value ? std::string_view{*value} : std::string_view{};
}

}  // namespace pippin::kv
