#include "testing/history/checker.h"

#include <algorithm>
#include <unordered_map>

#include "base/fail.h"

namespace pippin::check {
namespace {

constexpr Moment kDawn = std::numeric_limits<Moment>::min();

/// The verdict is known by then, and must not wait for a shorter proof.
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

  /// After `judge` found no order. Stretches that are undecided count as sound.
  void narrow(Finding& finding, Deadline deadline) {
    // Where values repeat, a stretch may hold one write of a value and yet begin with that value.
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

  /// What must have happened between two moments, whatever happened before and after.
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

  /// A value that an answer shows and no call writes must be the first.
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

/// The calls of each key, those with the fewest first: they are the quickest to decide.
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
    // One hard key must leave time to find a violation in the others.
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
