#pragma once

#include <chrono>
#include <set>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "testing/history/history.h"

namespace pippin::check {

enum class Verdict { kLinearizable, kNotLinearizable, kUndecided };

using Deadline = std::chrono::steady_clock::time_point;

/// Assigns an `Id` to each distinct value of one key. The strings must outlive this object.
class Values {
 public:
  using Id = std::uint32_t;

  static constexpr Id kAbsent = 0;
  static constexpr Id kUnseen = 1;  ///< Stands for every value that no call sees.
  static constexpr Id kAny = 2;     ///< Matches whatever the next call sees.
  static constexpr Id kFirst = 3;

  Id id_of(std::string_view text);

  /// Like `id_of`, for a value that a call has read.
  Id id_of_seen(const Value& value);

  /// The `Id` of `value` followed by `suffix`. Returns `kUnseen` unless some call has seen a value
  /// that starts with that text.
  Id append(Id value, Id suffix);

  std::size_t count() const { return texts_.size(); }

 private:
  std::vector<std::string_view> texts_{kFirst};
  std::unordered_map<std::string_view, Id> ids_;
  std::vector<Id> unsorted_seen_;
  std::set<std::string_view> seen_;
};

/// A call as the checkers take it: a condition on the key's value, and a change to it.
struct Step {
  enum class Test : std::uint8_t { kNone, kPresent, kEquals };
  enum class Effect : std::uint8_t { kNone, kSet, kAppend };

  /// `call` must outlive the step.
  Step(const Call& call, Values& values);

  /// Whether the step may be left out of an order, because its call was never answered.
  bool is_optional() const { return ended == kUnanswered; }

  Test test = Test::kNone;
  Effect effect = Effect::kNone;
  Values::Id expected = Values::kAbsent;
  Values::Id value = Values::kAbsent;
  Moment began;
  Moment ended;
  const Call* call;
};

/// The input of a checker, which looks for a valid order of `steps`. The steps are sorted by when
/// they began.
struct Problem {
  std::vector<Step> steps;
  Values& values;
  Values::Id start;
};

/// Takes O(n log n). Returns `kUndecided` unless every write has a unique value and no call erases
/// or appends.
Verdict order_by_chains(const Problem& problem);

/// Decides any problem, given enough time and about 1 GiB of memory.
Verdict order_by_search(const Problem& problem, Deadline deadline);

}  // namespace pippin::check
