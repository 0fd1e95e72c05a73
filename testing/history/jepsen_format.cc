// Jepsen writes events: a process invokes a function, and later completes it as :ok, :fail or
// :info. Their order in the file is their order in time.

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/files/messages.h"
#include "base/text.h"
#include "testing/history/edn.h"
#include "testing/history/formats.h"

namespace pippin::check {
namespace {

struct Event {
  std::size_t line = 0;
  Form process;
  Form type;
  Form function;
  Form value;
  std::optional<Form> key{};
};

bool is_pair(const Form& form) {
  return form.kind == Form::Kind::kSequence && form.items.size() == 2;
}

bool is_event_type(const Form& form) {
  return form.is(":invoke") || form.is(":ok") || form.is(":fail") || form.is(":info");
}

/// Pairs the events into calls.
class Assembler {
 public:
  explicit Assembler(std::string_view file) : file_{file} {}

  void add(const Event& event) {
    line_ = event.line;
    now_ = std::max(now_ + 1, static_cast<Moment>(event.line));
    if (event.process.is(":nemesis")) return;
    const auto process = parse_integer<std::uint64_t>(event.process.text);
    if (!process) reject("the process must be a number or :nemesis");
    if (!is_event_type(event.type)) reject("the type must be :invoke, :ok, :fail or :info");
    if (event.type.is(":invoke")) return invoke(*process, event);

    auto pending = pending_.extract(*process);
    if (!pending)
      reject(fmt::format("process {} completes a call that it has not invoked", *process));
    complete(std::move(pending.mapped()), event);
  }

  History finish() {
    if (!any_call_) {
      fail(Errc::kInvalidArgument,
           "{} holds no call; give a history from pippin ycsb --history, or a Jepsen log or EDN "
           "file",
           quote(file_));
    }
    for (auto& [process, pending] : pending_) add_call(history_, std::move(pending.call), file_);
    // In histories of :get, :put and :append, a missing key reads as the empty string, so treat a
    // read of nil as a read of the empty string.
    for (Call& call : history_.calls) {
      if (history_.start == History::Start::kEmpty && !call.seen) call.seen = "";
    }
    return std::move(history_);
  }

 private:
  struct Pending {
    Call call;
    bool key_is_in_value = false;
  };

  [[noreturn]] void reject(std::string_view why) const { reject_line(file_, line_, why); }

  Value value_of(const Form& form) const {
    if (form.is("nil")) return std::nullopt;
    if (form.kind == Form::Kind::kAtom || form.kind == Form::Kind::kString) return form.text;
    reject("a key or value must be a number, a string, a keyword or nil");
  }

  Operation operation_of(const Form& function) {
    const bool keyed = function.is(":get") || function.is(":put") || function.is(":append");
    if (keyed) history_.start = History::Start::kEmpty;
    if (function.is(":read") || function.is(":get")) return Operation::kGet;
    if (function.is(":write") || function.is(":put")) return Operation::kPut;
    if (function.is(":cas")) return Operation::kModify;
    if (function.is(":append")) return Operation::kAppend;
    reject(fmt::format("the function {} is none of :read, :write, :cas, :get, :put and :append",
                       quote(function.text)));
  }

  void invoke(std::uint64_t process, const Event& event) {
    Call call{
        .client = process, .operation = operation_of(event.function), .began = now_, .line = line_};
    const bool is_cas = call.operation == Operation::kModify;
    // Tests of independent keys have [key value] for a value.
    const bool tuple = is_pair(event.value) && (!is_cas || is_pair(event.value.items[1]));
    const Form& argument = tuple ? event.value.items[1] : event.value;
    if (tuple || event.key)
      call.key = value_of(tuple ? event.value.items[0] : *event.key).value_or("");
    if (is_cas && !is_pair(argument)) reject("the value of a :cas must be [old new]");
    if (is_cas) call.seen = value_of(argument.items[0]);
    if (call.operation != Operation::kGet) {
      const Value written = value_of(is_cas ? argument.items[1] : argument);
      if (!written) reject("a call cannot write nil");
      call.written = *written;
    }
    any_call_ = true;
    if (!pending_.try_emplace(process, Pending{std::move(call), tuple}).second) {
      reject(fmt::format("process {} invokes a call before its last one completes", process));
    }
  }

  void complete(Pending pending, const Event& event) {
    Call& call = pending.call;
    if (operation_of(event.function) != call.operation) {
      reject(fmt::format("it does not complete the function that line {} invokes", call.line));
    }
    if (event.type.is(":fail")) return;
    if (event.type.is(":ok")) {
      call.ended = now_;
      const bool tuple = pending.key_is_in_value && is_pair(event.value);
      if (call.operation == Operation::kGet)
        call.seen = value_of(tuple ? event.value.items[1] : event.value);
    }
    add_call(history_, std::move(call), file_);
  }

  std::string_view file_;
  std::size_t line_ = 0;
  Moment now_ = 0;
  bool any_call_ = false;
  std::map<std::uint64_t, Pending> pending_;
  History history_;
};

/// Reads events that are EDN maps, either at the top level or inside one sequence.
void read_edn(FormReader& reader, std::string_view file, Assembler& assembler) {
  const char opener = reader.peek();
  const char closer = opener == '[' ? ']' : opener == '(' ? ')' : '\0';
  if (closer != 0) reader.skip();
  while (reader.peek() != closer) {
    const std::size_t line = reader.line();
    const Form map = reader.read();
    const auto field = [&](std::string_view name) {
      const Form* const found = map.kind == Form::Kind::kMap ? map.find(name) : nullptr;
      if (found == nullptr)
        reject_line(file, line, fmt::format("an event must be a map with {}", name));
      return *found;
    };
    Event event{line, field(":process"), field(":type"), field(":f"), {.text = "nil"}};
    if (map.find(":value") != nullptr) event.value = field(":value");
    if (map.find(":key") != nullptr) event.key = field(":key");
    assembler.add(event);
  }
  if (closer != 0) reader.skip();
  if (reader.peek() != 0)
    reject_line(file, reader.line(), "something follows the end of the history");
}

/// Whether a line starts with a process number, after Jepsen's logger prefix if it has one.
bool looks_like_an_event(std::string_view line) {
  constexpr std::string_view kLogger = "jepsen.util";
  if (const std::size_t logger = line.find(kLogger); logger != std::string_view::npos) {
    line.remove_prefix(logger + kLogger.size());
    line.remove_prefix(std::min(line.find_first_not_of(" \t-:"), line.size()));
  }
  line = trim(line);
  return parse_integer<std::uint64_t>(line.substr(0, line.find_first_of(" \t"))).has_value();
}

/// Reads lines of the form `PROCESS TYPE FUNCTION VALUE`. They may have a logger's prefix, and may
/// be mixed with other log lines.
void read_log(std::string_view text, std::string_view file, Assembler& assembler) {
  for (std::size_t line = 1; !text.empty(); ++line) {
    const std::string_view content = take_line(text);
    const std::string lowered = to_lower(content);
    std::size_t type_at = std::string::npos;
    for (const std::string_view type : {":invoke", ":ok", ":fail", ":info"}) {
      type_at = std::min(type_at, lowered.find(type));
    }
    if (type_at == std::string::npos && looks_like_an_event(content)) {
      reject_line(file, line, "the type must be :invoke, :ok, :fail or :info");
    }
    if (type_at == std::string::npos) continue;
    const std::string_view before = trim(content.substr(0, type_at));
    const Form process{.text = std::string{before.substr(before.find_last_of(" \t") + 1)}};
    if (!parse_integer<std::uint64_t>(process.text) && !looks_like_an_event(content)) continue;
    FormReader reader{content.substr(type_at), file, line};
    assembler.add({line, process, reader.read(), reader.read(), reader.read()});
  }
}

}  // namespace

History parse_jepsen_history(std::string_view text, std::string_view file) {
  Assembler assembler{file};
  FormReader reader{text, file};
  FormReader probe = reader;
  if (probe.peek() == '[' || probe.peek() == '(') probe.skip();
  if (probe.peek() == '{' || (probe.peek() == '#' && text.find("{:") != std::string_view::npos)) {
    read_edn(reader, file, assembler);
  } else {
    read_log(text, file, assembler);
  }
  return assembler.finish();
}

}  // namespace pippin::check
