#include "server/resp/call.h"

#include <cctype>
#include <cmath>

#include <pippin/size.h>

#include "base/text.h"

namespace pippin::serve::resp {

void refuse(std::string_view why) { throw Refusal{fmt::format("ERR {}", why)}; }

void refuse_syntax() { refuse("syntax error"); }

void refuse_kind() {
  throw Refusal{"WRONGTYPE Operation against a key holding the wrong kind of value"};
}

std::string wrong_arity(std::string_view command) {
  return fmt::format("ERR wrong number of arguments for '{}' command", command);
}

std::int64_t to_integer(std::string_view text, std::string_view otherwise) {
  const std::optional<std::int64_t> number = strict_integer(text);
  if (!number) refuse(otherwise);
  return *number;
}

long double to_float(std::string_view text, std::string_view otherwise) {
  constexpr std::size_t kLongest = 5 * kKiB;
  if (text.empty() || text.size() >= kLongest ||
      std::isspace(static_cast<unsigned char>(text[0])) != 0)
    refuse(otherwise);
  const std::string ended{text};
  char* end = nullptr;
  errno = 0;
  const long double number = std::strtold(ended.c_str(), &end);
  const bool is_out_of_range = errno == ERANGE && (std::isinf(number) || number == 0);
  if (end != ended.data() + ended.size() || is_out_of_range || std::isnan(number))
    refuse(otherwise);
  return number;
}

std::int64_t add_integers(std::int64_t one, std::int64_t other) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(one, other, &sum)) refuse("increment or decrement would overflow");
  return sum;
}

std::string add_floats(long double one, long double other) {
  if (!std::isfinite(one + other)) refuse("increment would produce NaN or Infinity");
  std::string text(static_cast<std::size_t>(std::snprintf(nullptr, 0, "%.17Lf", one + other)), ' ');
  std::snprintf(text.data(), text.size() + 1, "%.17Lf", one + other);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text == "-0" ? "0" : text;
}

std::vector<std::string_view> Call::all_keys() const {
  const auto [first, last, step] = command.keys;
  std::vector<std::string_view> all;
  for (int arg = first; arg != 0 && arg <= (last < 0 ? std::ssize(args) + last : last); arg += step)
    all.push_back(key(static_cast<std::size_t>(arg)));
  return all;
}

unsigned Call::database(std::size_t arg) const {
  const std::int64_t number = integer(arg);
  if (!std::in_range<std::int32_t>(number))
    refuse("value is out of range, value must between -2147483648 and 2147483647");
  if (number < 0 || number >= kDatabases) refuse("DB index is out of range");
  return static_cast<unsigned>(number);
}

std::int64_t Call::time(std::size_t arg, std::int64_t unit, Expiry base) const {
  std::int64_t when = 0;
  if (__builtin_mul_overflow(integer(arg), unit, &when) ||
      __builtin_add_overflow(when, static_cast<std::int64_t>(base), &when)) {
    refuse_time();
  }
  return when;
}

void Call::refuse_time() const {
  refuse(fmt::format("invalid expire time in '{}' command", command.name));
}

void Call::revise(Kind kind, Keyspace::Revise fn) {
  keys.revise(key(1), [&](const Entry& old, std::string& next, Expiry& expiry) {
    rewind();
    expect(old, kind);
    return fn(old, next, expiry);
  });
}

void Call::atomically(FunctionRef<void()> work) {
  keys.atomically(all_keys(), [&] {
    rewind();
    work();
  });
}

void Call::check_size(std::size_t size) const {
  const std::size_t limit = session.server_.settings().max_value;
  if (size > limit)
    refuse(fmt::format("{} exceeds maximum allowed size (--max-value, {})",
                       command.name[0] == 'h' ? "hash" : "string", format_size(limit)));
}

ScanOptions::ScanOptions(const Call& call, std::size_t first) {
  const std::optional<std::uint64_t> number = parse_integer<std::uint64_t>(call.args[first]);
  if (!number) refuse("invalid cursor");
  cursor = *number;
  for (std::size_t arg = first + 1; arg < call.args.size(); arg += 2) {
    if (arg + 1 == call.args.size()) refuse_syntax();
    if (call.is(arg, "count") && call.integer(arg + 1) >= 1) {
      count = static_cast<std::size_t>(call.integer(arg + 1));
    } else if (call.is(arg, "match")) {
      pattern = call.args[arg + 1];
    } else if (call.is(arg, "type") && call.command.name == "scan") {
      type = call.args[arg + 1];
    } else {
      refuse_syntax();
    }
  }
}

bool ScanOptions::admits(std::string_view name) const {
  return !pattern || matches(*pattern, name);
}

}  // namespace pippin::serve::resp
