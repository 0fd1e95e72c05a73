#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "testing/history/checker.h"

namespace pippin::check {
namespace {

std::string deed_of(const Call& call) {
  const std::string seen = call.seen ? quote(*call.seen) : "absent";
  const std::string written = quote(call.written);
  const std::string result = call.ended == kUnanswered ? "" : fmt::format(" -> {}", call.result);
  switch (call.operation) {
    case Operation::kGet: return "get -> " + seen;
    case Operation::kPut: return "put " + written;
    case Operation::kUpdate: return "update " + written + result;
    case Operation::kInsert: return "insert " + written + result;
    case Operation::kErase: return "erase" + result;
    case Operation::kModify: return "modify " + seen + " to " + written;
    case Operation::kAppend: break;
  }
  return "append " + written;
}

/// Lists the calls. A long list is cut to its two ends, where the cause and the symptom are.
std::string list_calls(std::span<const Call* const> calls) {
  constexpr std::size_t kEachEnd = 15;
  if (calls.size() > 2 * kEachEnd + 1) {
    return fmt::format("{}  ... and {} more ...\n{}", list_calls(calls.first(kEachEnd)),
                       calls.size() - 2 * kEachEnd, list_calls(calls.last(kEachEnd)));
  }
  std::string text;
  for (const Call* const call : calls) {
    text += fmt::format(
        "  {}client {}, from {} {}: {}\n",
        call->line == 0 ? "" : fmt::format("line {}, ", call->line), call->client, call->began,
        call->ended == kUnanswered ? "on" : fmt::format("to {}", call->ended), deed_of(*call));
  }
  return text;
}

}  // namespace

std::string describe(const Finding& finding, const History& history) {
  if (finding.verdict == Verdict::kLinearizable) {
    const auto unanswered = std::ranges::count(history.calls, kUnanswered, &Call::ended);
    return fmt::format("linearizable: {} on {}{}\n", counted(history.calls.size(), "call"),
                       counted(finding.keys, "key"),
                       unanswered == 0 ? "" : fmt::format(", {} of unknown outcome", unanswered));
  }
  const std::string where =
      finding.keys == 1 && finding.key.empty() ? "" : " on key " + quote(finding.key);
  if (finding.verdict == Verdict::kUndecided) {
    return fmt::format(
        "undecided: the time or the memory for the search ran out{}; raise --time-limit, or record "
        "fewer clients\n",
        where);
  }
  std::string text = fmt::format("not linearizable: no order explains these calls{}:\n{}", where,
                                 list_calls(finding.window));
  if (finding.overlapping.empty()) return text;
  return text + "whichever of these took effect among them:\n" + list_calls(finding.overlapping);
}

}  // namespace pippin::check
