#include "testing/history/checker.h"

#include <gmock/gmock.h>

#include "base/random.h"

namespace pippin::check {
namespace {

using namespace std::chrono_literals;
using enum Operation;
using testing::ElementsAre;
using testing::Field;
using testing::Pointee;

Finding examine_patiently(const History& history) { return examine(history, Deadline::max()); }

/// Does the call, and returns whether its recorded answer is the one that it gets.
bool perform(const Call& call, Value& value) {
  const Value before = value;
  const bool takes_effect = call.operation == kInsert ? !before : before.has_value();
  switch (call.operation) {
    case kGet: return call.seen == before;
    case kPut: value = call.written; return true;
    case kAppend: value = before.value_or("") + call.written; return true;
    case kModify: value = call.written; return call.seen == before;
    default:
      if (takes_effect) value = call.operation == kErase ? Value{} : call.written;
      return call.ended == kUnanswered || call.result == takes_effect;
  }
}

/// Tries every order.
bool has_order(const std::vector<Call>& calls, const Value& value) {
  Moment first_end = kUnanswered;
  for (const Call& call : calls) first_end = std::min(first_end, call.ended);
  if (first_end == kUnanswered) return true;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    Value next = value;
    if (calls[i].began > first_end || !perform(calls[i], next)) continue;
    std::vector<Call> rest = calls;
    rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(i));
    if (has_order(rest, next)) return true;
  }
  return false;
}

struct Shape {
  std::vector<Operation> operations;
  std::size_t calls = 0;
  std::uint64_t reach = 0;  ///< How many calls to either side one may overlap.
  std::uint64_t values = UINT64_MAX;
  std::uint64_t one_unanswered_in = 8;
};

/// A history that did happen.
History true_history(const Shape& shape, Value value, Random& random) {
  History history;
  for (std::size_t i = 0; i < shape.calls; ++i) {
    const auto moment = static_cast<Moment>(i + shape.reach);
    Call call{.operation = shape.operations[random.below(shape.operations.size())],
              .seen = value,
              .written = std::to_string(random.below(shape.values)),
              .began = moment - static_cast<Moment>(random.below(shape.reach)),
              .ended = moment + static_cast<Moment>(random.below(shape.reach))};
    call.result = value.has_value() != (call.operation == kInsert);
    if (random.below(shape.one_unanswered_in) == 0) call.ended = kUnanswered;
    if (call.ended != kUnanswered || random.below(2) == 0) perform(call, value);
    history.calls.push_back(call);
  }
  return history;
}

TEST(Checker, AgreesWithTryingEveryOrder) {
  const std::array<Shape, 4> shapes{{{{kGet, kGet, kPut, kUpdate, kModify}, 8, 3},
                                     {{kGet, kGet, kPut, kUpdate, kInsert, kErase, kModify}, 8, 3},
                                     {{kGet, kPut, kModify, kErase}, 8, 4, 3},
                                     {{kGet, kGet, kPut, kAppend, kAppend}, 7, 3, 3}}};
  Random random{1};
  int refuted = 0;
  for (std::size_t round = 0; round < 8'000; ++round) {
    const bool start_is_unknown = round % 4 != 3 && random.below(4) == 0;
    History history =
        true_history(shapes[round % 4], start_is_unknown ? Value{"old"} : Value{}, random);
    const auto any_call = [&]() -> Call& {
      return history.calls[random.below(history.calls.size())];
    };
    for (std::uint64_t changes = random.below(5); changes != 0; --changes) {
      any_call().seen = any_call().seen;
      any_call().result = random.below(2) == 0;
    }
    const std::vector<Call> calls{history.calls.begin(), history.calls.end()};
    const bool expected = has_order(calls, {}) || (start_is_unknown && has_order(calls, "old"));
    if (start_is_unknown) history.start = History::Start::kUnknown;

    const Finding finding = examine_patiently(history);
    ASSERT_EQ(finding.verdict, expected ? Verdict::kLinearizable : Verdict::kNotLinearizable)
        << "round " << round;
    ASSERT_EQ(finding.window.empty(), expected) << "round " << round;
    refuted += expected ? 0 : 1;
  }
  EXPECT_GT(refuted, 1'000);
  EXPECT_LT(refuted, 6'000);
}

TEST(Checker, FindsOneStaleReadAmongThousandsOfConcurrentCalls) {
  Random random{1};
  History history = true_history(
      {{kGet, kGet, kPut, kUpdate, kModify}, 30'000, 2'000, UINT64_MAX, 500}, {}, random);
  std::erase_if(history.calls, [](const Call& call) { return !call.result; });
  history.calls.push_front({.operation = kPut, .written = "first", .began = -2, .ended = -1});
  std::erase_if(history.calls,
                [](const Call& call) { return call.operation == kGet && !call.seen; });
  for (Call& call : history.calls) call.seen = call.seen.value_or("first");
  EXPECT_EQ(examine_patiently(history).verdict, Verdict::kLinearizable);

  history.calls.push_back(
      {.operation = kGet, .seen = history.calls[5'000].seen, .began = 25'000, .ended = 25'001});
  EXPECT_EQ(examine_patiently(history).verdict, Verdict::kNotLinearizable);
}

TEST(Checker, ShowsOnlyTheCallsThatFail) {
  History history;
  for (Moment moment = 0; moment < 100; moment += 2) {
    const std::string value = std::to_string(moment / 4);
    const bool reads = moment % 4 != 0;
    history.calls.push_back(
        {0, reads ? kGet : kPut, true, "key", value, value, moment, moment + 1});
    history.calls.push_back({1, kPut, true, "other", {}, value, moment, moment + 1});
  }
  history.calls[62].seen = "3";
  const Finding finding = examine_patiently(history);
  EXPECT_EQ(finding.key, "key");
  EXPECT_THAT(finding.window,
              ElementsAre(Pointee(Field(&Call::began, 60)), Pointee(Field(&Call::began, 62))));
  EXPECT_EQ(describe(finding, history),
            "not linearizable: no order explains these calls on key \"key\":\n"
            "  client 0, from 60 to 61: put \"15\"\n"
            "  client 0, from 62 to 63: get -> \"3\"\n");
}

TEST(Checker, ShowsAStretchThatFailsWhateverTheKeyHeldBefore) {
  History history;
  for (const auto& [operation, value, began, ended] : {std::tuple{kPut, "2", 1, 20},
                                                       {kGet, "2", 3, 4},
                                                       {kPut, "1", 5, 6},
                                                       {kGet, "1", 9, 10},
                                                       {kPut, "1", 13, 14},
                                                       {kGet, "2", 22, 23}}) {
    history.calls.push_back({0, operation, true, "key", value, value, began, ended});
  }
  EXPECT_THAT(examine_patiently(history).window,
              testing::Contains(Pointee(Field(&Call::began, 1))));
}

TEST(Checker, SaysUndecidedPastItsDeadline) {
  History history;
  for (int i = 0; i < 40; ++i) {
    for (const Operation operation : {kPut, kPut, kGet}) {
      history.calls.push_back(
          {0, operation, true, "key", std::to_string(i), std::to_string(i), 0, 1});
    }
  }
  history.calls.push_back({0, kGet, true, "key", "never written", "", 2, 3});
  const Finding finding = examine(history, Deadline::clock::now() + 50ms);
  EXPECT_EQ(finding.verdict, Verdict::kUndecided);
  EXPECT_THAT(describe(finding, history), testing::StartsWith("undecided"));
}

}  // namespace
}  // namespace pippin::check
