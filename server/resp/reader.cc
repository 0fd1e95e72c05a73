#include "server/resp/reader.h"

#include <cctype>
#include <utility>

#include <pippin/size.h>

#include "base/bytes.h"
#include "base/fail.h"
#include "base/text.h"

namespace pippin::serve::resp {
namespace {

enum class Length { kIncomplete, kInvalid, kValid };

/// Reads the digits and the CRLF at `at`, and advances `at` past them.
[[gnu::always_inline]] inline Length read_length(std::string_view input, std::size_t& at,
                                                 std::size_t& length) {
  constexpr std::size_t kMostDigits = 18;
  if (at + 4 <= input.size()) [[likely]] {  // Most lengths have one or two digits.
    const unsigned first = static_cast<unsigned char>(input[at]) - unsigned{'0'};
    const unsigned second = static_cast<unsigned char>(input[at + 1]) - unsigned{'0'};
    const std::size_t digits = second < 10 ? 2 : 1;
    if (first - 1 < 9 && input[at + digits] == '\r' && input[at + digits + 1] == '\n') {
      length = second < 10 ? 10 * first + second : first;
      at += digits + 2;
      return Length::kValid;
    }
  }
  std::size_t end = at;
  for (length = 0; end < input.size() && input[end] >= '0' && input[end] <= '9'; ++end) {
    if (end != at && (length == 0 || end - at == kMostDigits)) return Length::kInvalid;
    length = 10 * length + static_cast<std::size_t>(input[end] - '0');
  }
  if (end == input.size()) return Length::kIncomplete;
  if (end == at || input[end] != '\r') return Length::kInvalid;
  if (end + 1 == input.size()) return Length::kIncomplete;
  at = end + 2;
  return input[end + 1] == '\n' ? Length::kValid : Length::kInvalid;
}

bool is_blank(char letter) { return std::isspace(static_cast<unsigned char>(letter)) != 0; }

/// Consumes the escape sequence that follows a backslash in `line`, and returns the byte it stands
/// for.
char take_escape(std::string_view& line) {
  unsigned code = 0;
  if (line.size() >= 3 && line[0] == 'x' &&
      std::from_chars(&line[1], &line[1] + 2, code, 16).ptr == &line[1] + 2) {
    line.remove_prefix(3);
    return static_cast<char>(code);
  }
  const char letter = line.front();
  line.remove_prefix(1);
  const std::size_t known = std::string_view{"nrtba"}.find(letter);
  return known != std::string_view::npos ? "\n\r\t\b\a"[known] : letter;
}

/// Consumes a word from `line`, as redis-cli would read it. Returns nothing if the word's quotes
/// are unbalanced.
std::optional<std::string> take_word(std::string_view& line) {
  std::string word;
  char open_quote = 0;
  while (!line.empty() && (open_quote != 0 || !is_blank(line.front()))) {
    const char letter = line.front();
    line.remove_prefix(1);
    if (open_quote == 0 && (letter == '"' || letter == '\'')) {
      open_quote = letter;
    } else if (open_quote != 0 && letter == open_quote) {
      return line.empty() || is_blank(line.front()) ? std::optional{word} : std::nullopt;
    } else if (letter == '\\' && open_quote != 0 && !line.empty() &&
               (open_quote == '"' || line.front() == '\'')) {
      word += take_escape(line);
    } else {
      word += letter;
    }
  }
  return open_quote == 0 ? std::optional{word} : std::nullopt;
}

}  // namespace

std::optional<std::int64_t> strict_integer(std::string_view text) {
  if (text.size() > 1 && (text.starts_with('0') || text.starts_with("-0"))) return std::nullopt;
  return parse_integer<std::int64_t>(text);
}

[[gnu::always_inline]] inline Reader::Outcome Reader::read_bulk_header(std::string_view input,
                                                                       std::size_t& at,
                                                                       std::size_t& size) {
  constexpr std::size_t kLongestOfRedis = 512 * kMiB;
  if (at == input.size()) return Outcome::kIncomplete;
  if (input[at] != '$') return malformed(fmt::format("expected '$', got '{}'", input[at]));
  const Length length = read_length(input, ++at, size);
  if (length == Length::kIncomplete) return Outcome::kIncomplete;
  if (length == Length::kInvalid || size > kLongestOfRedis) return malformed("invalid bulk length");
  return Outcome::kRequest;
}

[[gnu::always_inline]] inline Reader::Outcome Reader::read_arguments(
    std::string_view& input, const Limits& limits, std::vector<std::string_view>* args) {
  constexpr std::size_t kLongestUnauthenticated = 16 * kKiB;
  for (auto [whole, left] = checked_;; --left) {
    checked_ = {whole, left};
    if (left == 0) break;
    std::size_t at = whole;
    std::size_t size = 0;
    if (const Outcome outcome = read_bulk_header(input, at, size); outcome != Outcome::kRequest)
      return outcome;
    if (limits.is_unauthenticated && size > kLongestUnauthenticated)
      return malformed("unauthenticated bulk length");
    if (size > limits.value || at + size > limits.request) return refuse(input, at, size, limits);
    whole = at + size + 2;
    if (whole > input.size()) return Outcome::kIncomplete;
    if (input[at + size] != '\r' || input[at + size + 1] != '\n')
      return malformed("a bulk string is longer than its length");
    if (args != nullptr) args->emplace_back(&input[at], size);
  }
  input.remove_prefix(std::exchange(checked_.bytes, 0));
  return Outcome::kRequest;
}

[[gnu::always_inline]] inline Reader::Outcome Reader::read_array(
    std::string_view& input, const Limits& limits, std::vector<std::string_view>& args) {
  // Resume checking a partial request. Once it is complete, it is parsed again from the start.
  if (checked_.bytes != 0) [[unlikely]] {
    std::string_view rest = input;
    const Outcome outcome = read_arguments(rest, limits, nullptr);
    if (outcome != Outcome::kRequest) {
      input = rest;
      return outcome;
    }
  }
  const bool is_negative = input.size() > 1 && input[1] == '-';
  std::size_t at = is_negative ? 2 : 1;
  std::size_t count = 0;
  const Length length = read_length(input, at, count);
  if (length == Length::kIncomplete) return Outcome::kIncomplete;
  if (length == Length::kInvalid || (!is_negative && count > kMostArguments))
    return malformed("invalid multibulk length");
  if (limits.is_unauthenticated && count > 10) return malformed("unauthenticated multibulk length");
  checked_ = {at, is_negative ? 0 : count};
  return read_arguments(input, limits, &args);
}

Reader::Outcome Reader::read(std::string_view& input, const Limits& limits,
                             std::vector<std::string_view>& args) {
  if (ignored_.bytes != 0 || ignored_.arguments_left != 0) [[unlikely]]
    return pass_over(input);
  if (input.empty()) return Outcome::kIncomplete;
  const std::size_t before = args.size();
  const Outcome outcome =
      input[0] == '*' ? read_array(input, limits, args) : read_line(input, limits, args);
  if (outcome != Outcome::kRequest) args.resize(before);
  return outcome;
}

Reader::Outcome Reader::name_limit(std::size_t size, const Limits& limits) {
  problem_ = size > limits.value
                 ? fmt::format("ERR an argument of {} bytes is past the limit of {} (--max-value)",
                               size, format_size(limits.value))
                 : fmt::format("ERR the request is past the limit of {} (--max-request)",
                               format_size(limits.request));
  return Outcome::kRefused;
}

Reader::Outcome Reader::refuse(std::string_view& input, std::size_t at, std::size_t size,
                               const Limits& limits) {
  ignored_ = {size + 2, checked_.arguments_left - 1};
  checked_ = {};
  input.remove_prefix(at);
  return name_limit(size, limits);
}

Reader::Outcome Reader::pass_over(std::string_view& input) {
  for (;; --ignored_.arguments_left) {
    const std::size_t passed = std::min(ignored_.bytes, input.size());
    input.remove_prefix(passed);
    ignored_.bytes -= passed;
    if (ignored_.bytes != 0) return Outcome::kIncomplete;
    if (ignored_.arguments_left == 0) return Outcome::kRequest;
    std::size_t at = 0;
    std::size_t size = 0;
    if (const Outcome outcome = read_bulk_header(input, at, size); outcome != Outcome::kRequest)
      return outcome;
    ignored_.bytes = at + size + 2;
  }
}

Reader::Outcome Reader::read_line(std::string_view& input, const Limits& limits,
                                  std::vector<std::string_view>& args) {
  const std::size_t end = input.substr(0, kLongestLine + 1).find('\n', checked_.bytes);
  if (end == std::string_view::npos) {
    checked_.bytes = input.size();
    return input.size() > kLongestLine ? malformed("too big inline request") : Outcome::kIncomplete;
  }
  checked_ = {};
  std::size_t longest = 0;
  for (std::string_view line = input.substr(0, end); !line.empty();) {
    if (is_blank(line.front())) {
      line.remove_prefix(1);
    } else if (std::optional<std::string> word = take_word(line)) {
      longest = std::max(longest, word->size());
      args.emplace_back(unquoted_.emplace_back(std::move(*word)));
    } else {
      return malformed("unbalanced quotes in request");
    }
  }
  input.remove_prefix(end + 1);
  return longest > limits.value || end > limits.request ? name_limit(longest, limits)
                                                        : Outcome::kRequest;
}

Reader::Outcome Reader::malformed(std::string_view why) {
  problem_ = fmt::format("ERR Protocol error: {}", why);
  return Outcome::kMalformed;
}

}  // namespace pippin::serve::resp
