#include "testing/history/formats.h"

#include "base/fail.h"
#include "base/text.h"

namespace pippin::check {

History parse_history(std::string_view text, std::string_view file) {
  const std::string_view content = trim(text);
  const bool is_json = content.starts_with('{') && trim(content.substr(1)).starts_with('"');
  return is_json ? parse_pippin_history(text, file) : parse_jepsen_history(text, file);
}

void reject_line(std::string_view file, std::size_t line, std::string_view why) {
  fail(Errc::kInvalidArgument, "{}, line {}: {}", quote(file), line, why);
}

void add_call(History& history, Call call, std::string_view file) {
  if (history.calls.size() == History::kMaxCalls) {
    reject_line(
        file, call.line,
        fmt::format("a history is limited to {} calls; split it by key", History::kMaxCalls));
  }
  history.calls.push_back(std::move(call));
}

}  // namespace pippin::check
