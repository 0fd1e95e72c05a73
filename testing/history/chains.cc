// A fast linearizability check for histories with unique values, in which each read identifies the
// write that it saw (Gibbons and Korach, 1997). A blind write, the reads of its value, the `modify`
// that saw that value, the reads of the modified value, and so on form a chain that no other call
// can interrupt. Only the order of the chains remains to be found.

#include <algorithm>
#include <utility>

#include "testing/history/steps.h"

namespace pippin::check {
namespace {

class Chains {
 public:
  explicit Chains(const Problem& problem)
      : problem_{problem}, start_{problem.start}, uses_(problem.values.count()) {}

  Verdict decide() {
    if (!find_writers()) return Verdict::kUndecided;
    if (!find_needed_values() || !link_steps()) return Verdict::kNotLinearizable;
    if (start_ != Values::kAny) add_chain(nullptr, start_);
    const auto first_blind = std::ssize(chains_);
    for (const Step& step : problem_.steps) {
      if (step.test != Step::Test::kEquals && counts(step)) add_chain(&step, step.value);
    }
    // Some steps form a cycle, and so belong to no chain.
    if (std::ssize(order_) != counted_) return Verdict::kNotLinearizable;
    std::sort(chains_.begin() + first_blind, chains_.end(),
              [](const Chain& a, const Chain& b) { return a.rank() < b.rank(); });
    return verify();
  }

 private:
  struct Uses {
    const Step* writer = nullptr;
    const Step* modifier = nullptr;
    std::vector<const Step*> readers;
    bool needed = false;
  };

  struct Chain {
    /// The sort key. Chain A must precede chain B if A's `first_end` is before B's
    /// `last_beginning`. If any order of the chains satisfies that rule, the order by rank does.
    std::pair<Moment, bool> rank() const {
      return {std::min(first_end, last_beginning), first_end < last_beginning};
    }

    std::size_t from = 0;  // The chain's range in `order_`.
    std::size_t to = 0;
    Moment first_end = kUnanswered;
    Moment last_beginning = std::numeric_limits<Moment>::min();
  };

  bool counts(const Step& step) const {
    return !step.is_optional() || (step.effect == Step::Effect::kSet && uses_[step.value].needed);
  }

  bool find_writers() {
    return std::ranges::all_of(problem_.steps, [this](const Step& step) {
      if (step.effect == Step::Effect::kNone) return step.test == Step::Test::kEquals;
      const bool plain = step.effect == Step::Effect::kSet && step.value != Values::kAbsent;
      return plain && step.value != start_ &&
             std::exchange(uses_[step.value].writer, &step) == nullptr;
    });
  }

  /// Marks the values that an answered call depends on: an unanswered write of such a value must
  /// have taken effect. Returns false if a call saw a value that is neither written nor the initial
  /// value.
  bool find_needed_values() {
    for (const Step& answered : problem_.steps) {
      if (answered.is_optional()) continue;
      for (const Step* step = &answered; step != nullptr && step->test == Step::Test::kEquals;) {
        const Values::Id seen = step->expected;
        if (std::exchange(uses_[seen].needed, true)) break;
        step = uses_[seen].writer;
        if (step == nullptr && start_ == Values::kAny) start_ = seen;
        if (step == nullptr && start_ != seen) return false;
      }
    }
    return true;
  }

  /// False if two calls modify the same value.
  bool link_steps() {
    for (const Step& step : problem_.steps) {
      if (!counts(step)) continue;
      ++counted_;
      if (step.test != Step::Test::kEquals) continue;
      Uses& uses = uses_[step.expected];
      if (step.effect == Step::Effect::kNone) {
        uses.readers.push_back(&step);
      } else if (std::exchange(uses.modifier, &step) != nullptr) {
        return false;
      }
    }
    return true;
  }

  void add_chain(const Step* write, Values::Id value) {
    Chain& chain = chains_.emplace_back(Chain{.from = order_.size()});
    for (;; value = write->value) {
      if (write != nullptr) order_.push_back(write);
      order_.insert(order_.end(), uses_[value].readers.begin(), uses_[value].readers.end());
      write = uses_[value].modifier;
      if (write == nullptr) break;
    }
    chain.to = order_.size();
    for (const Step* const step : steps_of(chain)) {
      chain.first_end = std::min(chain.first_end, step->ended);
      chain.last_beginning = std::max(chain.last_beginning, step->began);
    }
  }

  std::span<const Step* const> steps_of(const Chain& chain) const {
    return std::span{order_}.subspan(chain.from, chain.to - chain.from);
  }

  Verdict verify() const {
    Verdict verdict = Verdict::kLinearizable;
    bool present = start_ != Values::kAbsent;
    Moment reached = std::numeric_limits<Moment>::min();
    for (const Chain& chain : chains_) {
      for (const Step* const step : steps_of(chain)) {
        reached = std::max(reached, step->began);
        if (step->ended < reached) return Verdict::kNotLinearizable;
        // The step needs the key to be present, and no write precedes it in this order. Another
        // order might put a write first, so this does not prove a violation.
        if (step->test == Step::Test::kPresent && !present) verdict = Verdict::kUndecided;
        present |= step->effect == Step::Effect::kSet;
      }
    }
    return verdict;
  }

  const Problem& problem_;
  Values::Id start_;
  std::vector<Uses> uses_;  // Indexed by `Values::Id`.
  std::ptrdiff_t counted_ = 0;
  std::vector<const Step*> order_;
  std::vector<Chain> chains_;
};

}  // namespace

Verdict order_by_chains(const Problem& problem) { return Chains{problem}.decide(); }

}  // namespace pippin::check
