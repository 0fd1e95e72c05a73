#include "server/resp/call.h"

namespace pippin::serve::resp {
namespace {

/// Consumes the character class that follows a `[` in `pattern`, and returns whether it matches
/// `letter`.
bool take_class(std::string_view& pattern, char letter) {
  const bool is_negated = pattern.starts_with('^');
  pattern.remove_prefix(is_negated ? 1 : 0);
  bool has_it = false;
  while (!pattern.empty() && pattern[0] != ']') {
    if (pattern.size() >= 2 && pattern[0] == '\\') {
      has_it |= pattern[1] == letter;
      pattern.remove_prefix(2);
    } else if (pattern.size() >= 3 && pattern[1] == '-') {
      has_it |=
          letter >= std::min(pattern[0], pattern[2]) && letter <= std::max(pattern[0], pattern[2]);
      pattern.remove_prefix(3);
    } else {
      has_it |= pattern[0] == letter;
      pattern.remove_prefix(1);
    }
  }
  pattern.remove_prefix(pattern.empty() ? 0 : 1);
  return has_it != is_negated;
}

/// Consumes the next single-character element of `pattern`, and returns whether it matches
/// `letter`.
bool take_one(std::string_view& pattern, char letter) {
  const bool is_escaped = pattern.size() >= 2 && pattern[0] == '\\';
  const char wanted = pattern[is_escaped ? 1 : 0];
  pattern.remove_prefix(is_escaped ? 2 : 1);
  if (!is_escaped && wanted == '[') return take_class(pattern, letter);
  return wanted == letter || (!is_escaped && wanted == '?');
}

}  // namespace

// Backtracks only to the latest star. Even so, the time could be the product of the two sizes, so
// the number of steps is limited.
bool matches(std::string_view pattern, std::string_view text) {
  constexpr std::size_t kLongest = 4 * kKiB;
  if (pattern.size() > kLongest) refuse("the pattern is past the limit of 4 KiB");
  const std::size_t most_steps = 64 * kKiB + 16 * text.size();
  std::optional<std::pair<std::string_view, std::string_view>> behind_star;
  for (std::size_t steps = 0;;) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      if (pattern.empty()) return true;
      behind_star.emplace(pattern, text);
    } else if (text.empty()) {
      return pattern.empty();
    } else if (!pattern.empty() && take_one(pattern, text[0])) {
      text.remove_prefix(1);
    } else if (behind_star) {
      steps += behind_star->first.size() - pattern.size();
      if (steps > most_steps) refuse("the pattern takes too long to match; use a simpler one");
      behind_star->second.remove_prefix(1);
      std::tie(pattern, text) = *behind_star;
    } else {
      return false;
    }
  }
}

}  // namespace pippin::serve::resp
