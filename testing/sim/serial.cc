#include "testing/sim/serial.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <unordered_set>

#include "base/bytes.h"
#include "base/fail.h"
#include "base/hash.h"

namespace pippin::sim {
namespace {

std::string describe(const AtomicCall& atomic_call) {
  constexpr std::uint64_t kShownMs = 100'000;
  std::string text =
      fmt::format("  from {} ({} ms)", atomic_call.began, atomic_call.began_ms % kShownMs);
  if (atomic_call.ended != check::kUnanswered)
    text += fmt::format(" to {} ({} ms)", atomic_call.ended, atomic_call.ended_ms % kShownMs);
  text += ':';
  for (const Access& access : atomic_call.accesses) {
    text += ' ' + quote(access.key);
    if (access.test == Access::Test::kPresent) text += " is present";
    if (access.test == Access::Test::kEquals) text += " is " + access.seen.value_or("absent");
    if (access.test == Access::Test::kDiffers) text += " is not " + access.seen.value_or("absent");
    if (access.effect != Access::Effect::kNone) {
      text += access.effect == Access::Effect::kSetExpiryOnly
                  ? " stays"
                  : " becomes " + access.written.value_or("absent");
      if (access.expiry != 0) text += fmt::format(" until {} ms", access.expiry % kShownMs);
    }
    text += ';';
  }
  return text + '\n';
}

/// Wing and Gong's search, which remembers the states that led nowhere.
class SerialSearch {
 public:
  /// `atomic_calls` must be sorted by when they began.
  SerialSearch(std::vector<const AtomicCall*> atomic_calls, bool evicts)
      : atomic_calls_{std::move(atomic_calls)}, evicts_{evicts} {}

  std::string refute() {
    constexpr std::size_t kMostStates = 4'000'000;
    constexpr check::Moment kContext = 24;
    std::vector<State> open(1);
    check::Moment furthest = 0;
    while (!open.empty()) {
      State state = std::move(open.back());
      open.pop_back();
      take_reads(state);
      if (!tried_.insert(state.hash()).second) continue;
      if (tried_.size() > kMostStates) return "the search for a serial order has given up\n";
      const check::Moment horizon = widen(state);
      if (horizon == check::kUnanswered) return {};
      furthest = std::max(furthest, horizon);

      // `open` is a stack, so this order tries the call that ends first before the others.
      std::vector<std::size_t> order = state.pending;
      std::ranges::sort(order, std::greater{},
                        [this](std::size_t i) { return atomic_calls_[i]->ended; });
      for (const std::size_t index : order) {
        if (is_behind_another(index, state.pending)) continue;
        State next = state;
        if (!apply(*atomic_calls_[index], next.cells)) continue;
        std::erase(next.pending, index);
        open.push_back(std::move(next));
      }
    }
    std::string text = "not serializable: no order gets past these calls\n";
    for (const AtomicCall* const atomic_call : atomic_calls_) {
      if (atomic_call->began <= furthest && atomic_call->ended >= furthest - kContext)
        text += describe(*atomic_call);
    }
    return text;
  }

 private:
  struct Cell {
    std::string_view value;
    std::uint64_t expiry = 0;
    bool operator==(const Cell&) const = default;
  };
  using Cells = std::map<std::string_view, Cell>;  // Holds only the keys that are present.

  struct State {
    std::uint64_t hash() const {
      std::string all{as_text(bytes_of(next))};
      for (const auto& [key, cell] : cells)
        all += fmt::format("{}={}@{};", key, cell.value, cell.expiry);
      return hash_of(all += as_text(std::as_bytes(std::span{pending})));
    }

    Cells cells;
    std::vector<std::size_t> pending;  ///< The calls before `next` that are not yet in the order.
    std::size_t next = 0;
  };

  /// Adds to `pending` every call that may come next. Returns the earliest end among the pending
  /// calls.
  check::Moment widen(State& state) const {
    check::Moment horizon = check::kUnanswered;
    for (const std::size_t index : state.pending)
      horizon = std::min(horizon, atomic_calls_[index]->ended);
    for (; state.next < atomic_calls_.size() && atomic_calls_[state.next]->began <= horizon;
         ++state.next) {
      state.pending.push_back(state.next);
      horizon = std::min(horizon, atomic_calls_[state.next]->ended);
    }
    return horizon;
  }

  /// Whether an earlier call of the same pipeline is not yet in the order.
  bool is_behind_another(std::size_t index, std::span<const std::size_t> pending) const {
    const std::uint64_t pipeline = atomic_calls_[index]->pipeline;
    return pipeline != 0 && std::ranges::any_of(pending, [&](std::size_t other) {
             return other < index && atomic_calls_[other]->pipeline == pipeline;
           });
  }

  /// Orders every pending read-only call that matches the current state. Taking such a call as
  /// early as possible never rules out an order.
  void take_reads(State& state) const {
    std::vector<std::size_t> pending;
    const auto is_true_read = [&](std::size_t index) {
      const AtomicCall& atomic_call = *atomic_calls_[index];
      const auto writes = [](const Access& access) {
        return access.effect != Access::Effect::kNone;
      };
      if (std::ranges::any_of(atomic_call.accesses, writes) || is_behind_another(index, pending))
        return false;
      Cells cells = state.cells;
      return apply(atomic_call, cells) && cells == state.cells;
    };
    do {
      widen(state);
      pending = state.pending;
    } while (std::erase_if(state.pending, is_true_read) != 0);
  }

  /// Applies a call to `cells`, and returns false if what the call saw does not match them. An
  /// expired key is absent for a call that begins after the expiry, and may be absent for a call
  /// that ends after the expiry.
  bool apply(const AtomicCall& atomic_call, Cells& cells) const {
    for (const Access& access : atomic_call.accesses) {
      const auto found = cells.find(access.key);
      std::optional<Cell> cell = found != cells.end() ? std::optional{found->second} : std::nullopt;
      const auto has_expired_by = [&](std::uint64_t ms) {
        return cell && cell->expiry != 0 && cell->expiry <= ms;
      };
      const bool was_expired = has_expired_by(atomic_call.ended_ms);
      if (has_expired_by(atomic_call.began_ms) ||
          (!passes(access, cell) && (evicts_ || was_expired)))
        cell.reset();
      if (!passes(access, cell)) return false;
      if (atomic_call.is_dump && (cell || was_expired)) continue;

      if (access.effect == Access::Effect::kSetExpiryOnly) {
        if (cell) cell->expiry = access.expiry;
      } else if (access.effect != Access::Effect::kNone) {
        const std::uint64_t kept = cell ? cell->expiry : 0;
        cell.reset();
        if (access.written)
          cell = {*access.written, access.effect == Access::Effect::kSet ? access.expiry : kept};
      }
      cell ? void(cells[access.key] = *cell) : void(cells.erase(access.key));
    }
    return true;
  }

  static bool passes(const Access& access, const std::optional<Cell>& cell) {
    const bool is_equal = cell ? access.seen == cell->value : !access.seen;
    switch (access.test) {
      case Access::Test::kEquals: return is_equal;
      case Access::Test::kDiffers: return !is_equal;
      case Access::Test::kPresent: return cell.has_value();
      default: return true;
    }
  }

  std::vector<const AtomicCall*> atomic_calls_;
  bool evicts_;
  std::unordered_set<std::uint64_t> tried_;
};

}  // namespace

std::vector<AtomicCall> without_dumped_doubts(std::vector<AtomicCall> atomic_calls) {
  std::set<std::pair<std::string, check::Value>> doubts;
  for (const AtomicCall& atomic_call : atomic_calls) {
    for (const Access& access : atomic_call.accesses) {
      if (atomic_call.ended == check::kUnanswered && access.effect != Access::Effect::kNone)
        doubts.emplace(access.key, access.written);
    }
  }
  const auto is_in_doubt = [&](const Access& access) {
    return doubts.contains({access.key, access.seen});
  };
  for (AtomicCall& atomic_call : atomic_calls) {
    if (atomic_call.is_dump) std::erase_if(atomic_call.accesses, is_in_doubt);
  }
  return atomic_calls;
}

std::vector<AtomicCall> allowing_for_undecided(std::vector<AtomicCall> atomic_calls) {
  const auto writes = [](const Access& access) { return access.effect != Access::Effect::kNone; };
  std::vector<AtomicCall> split_off;
  for (AtomicCall& dump : atomic_calls) {
    const auto is_not_yet_shown = [&](const Access& access) {
      const auto shown = std::ranges::find(dump.accesses, access.key, &Access::key);
      return !writes(access) || access.test != Access::Test::kEquals ||
             shown == dump.accesses.end() || shown->seen == access.seen;
    };
    for (const AtomicCall& other :
         dump.is_dump ? std::span{atomic_calls} : std::span<AtomicCall>{}) {
      if (other.ended < dump.began || other.began > dump.ended ||
          std::ranges::none_of(other.accesses, writes) ||
          !std::ranges::all_of(other.accesses, is_not_yet_shown))
        continue;
      for (const Access& access : other.accesses) {
        const auto shown = std::ranges::find(dump.accesses, access.key, &Access::key);
        if (writes(access) || shown == dump.accesses.end() || shown->seen == access.seen) continue;
        split_off.emplace_back(dump).accesses = {*shown};
        dump.accesses.erase(shown);
      }
    }
  }
  atomic_calls.insert(atomic_calls.end(), split_off.begin(), split_off.end());
  return atomic_calls;
}

// Keys are grouped by the calls that access them together, and each group is checked separately.
std::string refute_serial_order(const std::vector<AtomicCall>& atomic_calls, bool evicts) {
  std::map<std::string_view, std::string_view> joined;
  const auto group_of = [&](std::string_view key) {
    for (auto link = joined.find(key); link != joined.end(); link = joined.find(key))
      key = link->second;
    return key;
  };
  std::map<std::uint64_t, std::string_view> key_of_pipeline;
  for (const AtomicCall& atomic_call : atomic_calls) {
    for (const Access& access : atomic_call.accesses) {
      const std::string_view first =
          group_of(atomic_call.pipeline != 0
                       ? key_of_pipeline.emplace(atomic_call.pipeline, access.key).first->second
                       : std::string_view{atomic_call.accesses.front().key});
      if (const std::string_view own = group_of(access.key); own != first) joined[own] = first;
    }
  }
  std::map<std::string_view, std::vector<const AtomicCall*>> groups;
  for (const AtomicCall& atomic_call : atomic_calls) {
    if (!atomic_call.accesses.empty())
      groups[group_of(atomic_call.accesses.front().key)].push_back(&atomic_call);
  }
  for (auto& [key, group] : groups) {
    std::ranges::stable_sort(group, {}, &AtomicCall::began);
    if (std::string why = SerialSearch{std::move(group), evicts}.refute(); !why.empty()) return why;
  }
  return {};
}

}  // namespace pippin::sim
