#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files/messages.h"
#include "base/text.h"
#include "testing/history/formats.h"

namespace pippin::check {
namespace {

using Json = nlohmann::json;

constexpr Moment kVersion = 1;
constexpr std::array<std::string_view, 6> kOperationNames{"get",    "put",   "update",
                                                          "insert", "erase", "modify"};
constexpr std::array<std::string_view, 3> kStartNames{"absent", "empty", "unknown"};

bool sees(Operation operation) {
  return operation == Operation::kGet || operation == Operation::kModify;
}
bool writes(Operation operation) {
  return operation != Operation::kGet && operation != Operation::kErase;
}
bool has_result(Operation operation) { return !sees(operation) && operation != Operation::kPut; }

/// One line of the file.
class Entry {
 public:
  Entry(std::string_view text, std::string_view file, std::size_t line) : file_{file}, line_{line} {
    constexpr std::size_t kLongestLine = std::size_t{16} << 20;
    if (text.size() > kLongestLine) reject("it is past the limit of 16 MiB for a line");
    object_ = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!object_.is_object())
      reject("it is not one whole JSON object; was the file cut short, or edited?");
  }

  [[noreturn]] void reject(std::string_view why) const { reject_line(file_, line_, why); }

  bool has(const char* name) const { return object_.contains(name); }

  /// Rejects any field not in `names`. Ignoring a misspelled field could change the verdict.
  void allow_only(std::initializer_list<std::string_view> names) const {
    for (const auto& [name, value] : object_.items()) {
      if (std::ranges::find(names, name) != names.end()) continue;
      reject(fmt::format("there is no field {}; there are {}", quote(name), with_commas(names)));
    }
  }

  /// Whether a nullable field is non-null. Rejects the line if the field is missing.
  bool is_given(const char* name, std::string_view meaning_of_null) const {
    if (!has(name))
      reject(fmt::format("\"{}\" is missing; it is null if {}", name, meaning_of_null));
    return !object_[name].is_null();
  }

  std::string text(const char* name) const {
    return field(name, &Json::is_string, "a string").get<std::string>();
  }
  bool flag(const char* name) const {
    return field(name, &Json::is_boolean, "true or false").get<bool>();
  }

  Moment number(const char* name) const {
    constexpr std::string_view kKind = "a whole number, at least 0 and below 2^63 - 1";
    const auto value = field(name, &Json::is_number_unsigned, kKind).get<std::uint64_t>();
    if (value >= kUnanswered) reject(fmt::format("\"{}\" must be {}", name, kKind));
    return static_cast<Moment>(value);
  }

  std::size_t choice(const char* name, std::span<const std::string_view> names) const {
    const std::string given = text(name);
    const auto found = std::ranges::find(names, to_lower(trim(given)));
    if (found == names.end()) {
      reject(fmt::format("\"{}\" cannot be {}; choose from {}", name, quote(given),
                         with_commas(names)));
    }
    return static_cast<std::size_t>(found - names.begin());
  }

 private:
  const Json& field(const char* name, bool (Json::*is_right)() const, std::string_view kind) const {
    const auto found = object_.find(name);
    if (found == object_.end() || !(*found.*is_right)()) {
      reject(fmt::format("\"{}\" must be {}", name, kind));
    }
    return *found;
  }

  std::string_view file_;
  std::size_t line_;
  Json object_;
};

History read_header(const Entry& header) {
  if (!header.has("format") || to_lower(header.text("format")) != kMagic) {
    header.reject(
        fmt::format(R"(a history starts with {{"format":"{}","version":{}}})", kMagic, kVersion));
  }
  if (header.number("version") != kVersion) {
    header.reject(fmt::format("the history has version {}, and this pippin reads {}; upgrade it",
                              header.number("version"), kVersion));
  }
  header.allow_only({"format", "version", "start", "process", "processes", "calls"});
  History history;
  if (header.has("start"))
    history.start = static_cast<History::Start>(header.choice("start", kStartNames));
  if (header.has("processes")) {
    history.process = header.number("process");
    history.processes = header.number("processes");
    if (history.process >= history.processes)
      header.reject(R"("process" must be below "processes")");
  }
  return history;
}

Call read_call(const Entry& entry) {
  entry.allow_only({"client", "op", "key", "seen", "value", "result", "began", "ended"});
  Call call{.client = static_cast<std::uint64_t>(entry.has("client") ? entry.number("client") : 0),
            .operation = static_cast<Operation>(entry.choice("op", kOperationNames)),
            .key = entry.text("key"),
            .began = entry.number("began"),
            .ended = entry.is_given("ended", "the outcome is unknown") ? entry.number("ended")
                                                                       : kUnanswered};
  if (call.ended < call.began) entry.reject("the call ends before it begins");
  const bool answered = call.ended != kUnanswered;
  const bool saw = sees(call.operation) && (answered || writes(call.operation));
  if (saw && entry.is_given("seen", "the key was absent")) call.seen = entry.text("seen");
  if (writes(call.operation)) call.written = entry.text("value");
  if (has_result(call.operation) && answered) call.result = entry.flag("result");
  return call;
}

}  // namespace

History parse_pippin_history(std::string_view text, std::string_view file) {
  History history;
  std::optional<Entry> header;
  for (std::size_t line = 1; !text.empty(); ++line) {
    const std::string_view content = trim(take_line(text));
    if (content.empty()) continue;
    if (!header) {
      history = read_header(header.emplace(content, file, line));
      continue;
    }
    Call call = read_call({content, file, line});
    call.line = line;
    add_call(history, std::move(call), file);
  }
  // Reject a truncated file, in which a read of a missing write would look like a violation.
  if (header && header->has("calls") && header->number("calls") != std::ssize(history.calls)) {
    header->reject(fmt::format("it announces {} calls, but {} follow; was the file cut short?",
                               header->number("calls"), history.calls.size()));
  }
  return history;
}

void write_history(const History& history, std::ostream& out) {
  const auto quoted = [](const std::string& text) { return Json(text).dump(); };
  out << fmt::format(R"({{"format":"{}","version":{},"start":"{}","process":{},"processes":{},)"
                     R"("calls":{}}})",
                     kMagic, kVersion, kStartNames.at(static_cast<std::size_t>(history.start)),
                     history.process, history.processes, history.calls.size())
      << '\n';
  for (const Call& call : history.calls) {
    const bool answered = call.ended != kUnanswered;
    std::string line =
        fmt::format(R"({{"client":{},"op":"{}","key":{})", call.client,
                    kOperationNames.at(static_cast<std::size_t>(call.operation)), quoted(call.key));
    if (sees(call.operation)) line += R"(,"seen":)" + (call.seen ? quoted(*call.seen) : "null");
    if (writes(call.operation)) line += R"(,"value":)" + quoted(call.written);
    if (has_result(call.operation) && answered) line += fmt::format(R"(,"result":{})", call.result);
    out << line
        << fmt::format(R"(,"began":{},"ended":{}}})", call.began,
                       answered ? std::to_string(call.ended) : "null")
        << '\n';
  }
}

}  // namespace pippin::check
