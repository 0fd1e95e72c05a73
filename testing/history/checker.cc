#include "testing/history/checker.h"

#include <algorithm>
#include <unordered_map>

#include "base/fail.h"

namespace pippin::check {
namespace {

constexpr Moment kDawn = std::numeric_limits<Moment>::min();

/// The time limit for shrinking a counterexample. The verdict is already known by then, and should
/// not be held up for long.
constexpr std::chrono::seconds kTimeToNarrow{3};

/// The calls of one key.
class KeyHistory {
 public:
  KeyHistory(std::span<const Call* const> calls, History::Start start) : start_{start} {
    steps_.reserve(calls.size());
    for (const Call* const call : calls) steps_.emplace_back(*call, values_);
    std::ranges::stable_sort(steps_, {}, &Step::began);
  }

  Verdict judge(Deadline deadline) {
    if (start_ != History::Start::kUnknown) return solve(between(kDawn, kUnanswered), deadline);
    Verdict best = Verdict::kNotLinearizable;
    for (const Values::Id start : possible_starts()) {
      Problem problem = between(kDawn, kUnanswered);
      problem.start = start;
      const Verdict verdict = solve(problem, deadline);
      if (verdict == Verdict::kLinearizable) return verdict;
      if (verdict == Verdict::kUndecided) best = verdict;
    }
    return best;
  }

  /// Finds the shortest time window that still has no valid order. Call after `judge` has found a
  /// violation. A window that cannot be decided counts as linearizable.
  void narrow(Finding& finding, Deadline deadline) {
    // The chain check is valid only if values are unique in the whole history. Otherwise a window
    // may contain just one write of a value, and yet start with that value from an earlier write.
    const bool are_unique = order_by_chains(between(kDawn, kUnanswered)) != Verdict::kUndecided;
    const auto fails = [&](Moment from, Moment to) {
      const Problem stretch = between(from, to);
      return (are_unique ? solve(stretch, deadline) : order_by_search(stretch, deadline)) ==
             Verdict::kNotLinearizable;
    };
    const std::vector<Moment> ends = sorted(&Step::ended);
    const auto last =
        std::ranges::partition_point(ends, [&](Moment to) { return !fails(kDawn, to); });
    const Moment to = last == ends.end() ? kUnanswered : *last;

    const std::vector<Moment> beginnings = sorted(&Step::began);
    const auto late =
        std::ranges::partition_point(beginnings, [&](Moment from) { return fails(from, to); });
    for (const Step& step : between(late == beginnings.begin() ? kDawn : late[-1], to).steps) {
      (step.is_optional() ? finding.overlapping : finding.window).push_back(step.call);
    }
  }

 private:
  static Verdict solve(const Problem& problem, Deadline deadline) {
    const Verdict quick = order_by_chains(problem);
    return quick != Verdict::kUndecided ? quick : order_by_search(problem, deadline);
  }

  /// The problem restricted to the window from `from` to `to`, with no assumption about what
  /// happened outside. A call that is only partly inside the window becomes optional.
  Problem between(Moment from, Moment to) {
    Problem problem{{}, values_, Values::kAny};
    if (from == kDawn && start_ == History::Start::kAbsent) problem.start = Values::kAbsent;
    if (from == kDawn && start_ == History::Start::kEmpty) problem.start = values_.id_of("");
    for (Step step : steps_) {
      if (step.began > to) break;
      if (step.ended < from) continue;
      if (step.began < from || step.ended > to) step.ended = kUnanswered;
      if (!step.is_optional() || step.effect != Step::Effect::kNone) problem.steps.push_back(step);
    }
    return problem;
  }

  /// The candidates for the key's initial value. If an answered call saw a value that no call
  /// writes, that value is the only candidate.
  std::vector<Values::Id> possible_starts() const {
    std::vector<bool> written(values_.count());
    for (const Step& step : steps_) written[step.value] = true;
    written[Values::kAbsent] = true;
    std::vector<Values::Id> starts{Values::kUnseen, Values::kAbsent};
    for (const Step& step : steps_) {
      if (written[step.expected]) continue;
      if (!step.is_optional()) return {step.expected};
      starts.push_back(step.expected);
    }
    return starts;
  }

  std::vector<Moment> sorted(Moment Step::*member) const {
    std::vector<Moment> moments(steps_.size());
    std::ranges::transform(steps_, moments.begin(), member);
    std::ranges::sort(moments);
    return moments;
  }

  History::Start start_;
  Values values_;
  std::vector<Step> steps_;
};

/// Groups the calls by key. Keys with the fewest calls come first, being the quickest to decide.
std::vector<std::vector<const Call*>> by_key(const History& history) {
  std::vector<std::vector<const Call*>> groups;
  std::unordered_map<std::string_view, std::size_t> group_of;
  for (const Call& call : history.calls) {
    const auto [entry, is_new] = group_of.try_emplace(call.key, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&call);
  }
  std::ranges::stable_sort(groups, {}, &std::vector<const Call*>::size);
  return groups;
}

}  // namespace

Finding examine(const History& history, Deadline deadline) {
  const std::vector<std::vector<const Call*>> groups = by_key(history);
  Finding finding{.keys = groups.size()};
  for (std::size_t done = 0; done < groups.size(); ++done) {
    // Give each key at most half of the remaining time. Otherwise one hard key could use it all,
    // and hide a violation in another key.
    const Deadline now = Deadline::clock::now();
    const Deadline own = done + 1 == groups.size() ? deadline : now + (deadline - now) / 2;
    KeyHistory key{groups[done], history.start};
    const Verdict verdict = now > deadline ? Verdict::kUndecided : key.judge(own);
    if (verdict == Verdict::kLinearizable) continue;
    finding.verdict = verdict;
    finding.key = groups[done].front()->key;
    if (verdict == Verdict::kNotLinearizable)
      key.narrow(finding, Deadline::clock::now() + kTimeToNarrow);
    if (verdict == Verdict::kNotLinearizable || now > deadline) break;
  }
  return finding;
}

}  // namespace pippin::check
