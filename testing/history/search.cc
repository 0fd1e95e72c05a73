// Wing and Gong's search for a linearization, with Lowe's memoization of dead-end states.

#include <algorithm>
#include <numeric>
#include <tuple>
#include <unordered_set>

#include "base/random.h"
#include "testing/history/steps.h"

namespace pippin::check {
namespace {

using Index = std::uint32_t;

/// An ordered list of the steps not yet taken. Steps must be put back in the reverse of the order
/// in which they were taken.
class Remaining {
 public:
  Remaining(const std::vector<Index>& order, Index steps)
      : end_{steps}, links_(steps + 1, {steps, steps}) {
    for (const Index step : order) {
      links_[step] = {links_[end_].previous, end_};
      put_back(step);
    }
  }

  Index first() const { return after(end_); }
  Index after(Index step) const { return links_[step].next; }
  Index end() const { return end_; }

  void take(Index step) {
    links_[links_[step].previous].next = links_[step].next;
    links_[links_[step].next].previous = links_[step].previous;
  }

  void put_back(Index step) {
    links_[links_[step].previous].next = links_[links_[step].next].previous = step;
  }

 private:
  struct Links {
    Index previous;
    Index next;
  };

  Index end_;
  std::vector<Links> links_;
};

/// A hash of a set of steps and a value. With 128 bits, collisions are negligible.
struct Position {
  void toggle(std::uint64_t item) {
    Random bits{Random{item}.next()};
    low ^= bits.next();
    high ^= bits.next();
  }
  bool operator==(const Position&) const = default;

  struct Hash {
    std::size_t operator()(const Position& position) const noexcept { return position.low; }
  };

  std::uint64_t low = 0;
  std::uint64_t high = 0;
};

std::vector<Index> indexes(const std::vector<Step>& steps, bool by_end) {
  std::vector<Index> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  if (by_end) std::ranges::sort(order, {}, [&](Index step) { return steps[step].ended; });
  return order;
}

class Search {
 public:
  explicit Search(const Problem& problem)
      : steps_{problem.steps},
        values_{problem.values},
        value_{problem.start},
        appends_{std::ranges::count(steps_, Step::Effect::kAppend, &Step::effect) != 0},
        readers_left_(values_.count()),
        writers_left_(values_.count()),
        by_beginning_{indexes(steps_, false), static_cast<Index>(steps_.size())},
        by_end_{indexes(steps_, true), static_cast<Index>(steps_.size())} {
    if (!appends_) merge_unseen_values();
    for (const Step& step : steps_) count(step, +1);
  }

  Verdict run(Deadline deadline) {
    constexpr std::size_t kMostPositions = 20'000'000;
    for (std::uint64_t moves = 1; horizon() != kUnanswered; ++moves) {
      if (moves % 1024 == 0 &&
          (Deadline::clock::now() > deadline || visited_.size() > kMostPositions)) {
        return Verdict::kUndecided;
      }
      std::size_t first_choice = choices_.size();
      list_choices();
      for (; choices_.size() == first_choice; first_choice = undo()) {
        if (path_.empty()) return Verdict::kNotLinearizable;
      }
      take_last_choice(first_choice);
    }
    return Verdict::kLinearizable;
  }

 private:
  struct Move {
    Index step;
    Values::Id value_before;
    std::size_t first_choice;  // The index in `choices_` where this move's alternatives start.
  };

  void merge_unseen_values() {
    std::vector<bool> seen(values_.count());
    seen[Values::kAbsent] = true;
    for (const Step& step : steps_) seen[step.expected] = true;
    for (Step& step : steps_) {
      if (!seen[step.value]) step.value = Values::kUnseen;
    }
  }

  void count(const Step& step, int change) {
    if (step.test == Step::Test::kEquals && !step.is_optional())
      readers_left_[step.expected] += change;
    if (step.effect == Step::Effect::kSet) writers_left_[step.value] += change;
  }

  /// The earliest end among the remaining steps. A step that begins later cannot come next.
  Moment horizon() const {
    return by_end_.first() == by_end_.end() ? kUnanswered : steps_[by_end_.first()].ended;
  }

  bool fits(const Step& step) const {
    if (step.test == Step::Test::kNone || value_ == Values::kAny) return true;
    return step.test == Step::Test::kEquals ? value_ == step.expected : value_ != Values::kAbsent;
  }

  /// Whether `step` would overwrite a value that another step still has to read, and that no
  /// remaining step writes again.
  bool strands_a_reader(const Step& step) const {
    if (appends_ || step.effect != Step::Effect::kSet || writers_left_[value_] != 0) return false;
    const bool reads_it = step.test == Step::Test::kEquals && !step.is_optional();
    return readers_left_[value_] > (reads_it ? 1 : 0);
  }

  /// Adds the steps worth trying next, the most urgent last.
  void list_choices() {
    const auto first = std::ssize(choices_);
    const Moment latest = horizon();
    for (Index index = by_beginning_.first();
         index != by_beginning_.end() && steps_[index].began <= latest;
         index = by_beginning_.after(index)) {
      const Step& step = steps_[index];
      if (!fits(step) || strands_a_reader(step)) continue;
      if (step.effect == Step::Effect::kNone && value_ != Values::kAny) {
        // Taking a read that matches the current value never rules out an order, so try nothing
        // else.
        choices_.resize(static_cast<std::size_t>(first));
        choices_.push_back(index);
        return;
      }
      choices_.push_back(index);
    }

    Position here = taken_;
    here.toggle(std::uint64_t{value_ + 1} << 32);
    if (!visited_.insert(here).second) return choices_.resize(static_cast<std::size_t>(first));

    // Among steps with the same test and effect, it is enough to try the one that ends first.
    const auto deed = [this](Index index) {
      const Step& step = steps_[index];
      return std::tuple{step.test, step.effect, step.expected, step.value};
    };
    const auto end_of = [this](Index index) { return steps_[index].ended; };
    const auto fresh = [&] {
      return std::ranges::subrange{choices_.begin() + first, choices_.end()};
    };
    std::ranges::sort(fresh(), {}, [&](Index index) {
      return std::pair{deed(index), end_of(index)};
    });
    choices_.erase(std::ranges::unique(fresh(), {}, deed).begin(), choices_.end());
    std::ranges::sort(fresh(), std::greater{}, end_of);
  }

  void take_last_choice(std::size_t first_choice) {
    const Index index = choices_.back();
    choices_.pop_back();
    path_.push_back({index, value_, first_choice});
    const Step& step = steps_[index];
    by_beginning_.take(index);
    by_end_.take(index);
    taken_.toggle(index);
    count(step, -1);
    if (step.test == Step::Test::kEquals) value_ = step.expected;
    if (step.effect == Step::Effect::kSet) value_ = step.value;
    if (step.effect == Step::Effect::kAppend) value_ = values_.append(value_, step.value);
  }

  /// Undoes the last move. Returns the index in `choices_` where its alternatives start.
  std::size_t undo() {
    const Move move = path_.back();
    path_.pop_back();
    by_beginning_.put_back(move.step);
    by_end_.put_back(move.step);
    taken_.toggle(move.step);
    count(steps_[move.step], +1);
    value_ = move.value_before;
    return move.first_choice;
  }

  std::vector<Step> steps_;
  Values& values_;
  Values::Id value_;
  bool appends_;
  std::vector<int> readers_left_;  // Indexed by `Values::Id`.
  std::vector<int> writers_left_;
  Remaining by_beginning_;
  Remaining by_end_;
  Position taken_;
  std::unordered_set<Position, Position::Hash> visited_;
  std::vector<Move> path_;
  std::vector<Index> choices_;
};

}  // namespace

Verdict order_by_search(const Problem& problem, Deadline deadline) {
  return Search{problem}.run(deadline);
}

}  // namespace pippin::check
