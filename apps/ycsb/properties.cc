#include "apps/ycsb/properties.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "apps/messages.h"
#include "apps/text_file.h"

namespace pippin::ycsb {
namespace {

std::string_view skip_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\f"), text.size()));
}

/// Whether the line ends in a backslash that is not itself escaped.
bool is_continued(std::string_view line) {
  return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
}

/// A key runs to the first separator that is not escaped.
std::size_t key_size(std::string_view line) {
  constexpr std::string_view kSeparators = "=: \t\f";
  std::size_t size = 0;
  while (size < line.size() && kSeparators.find(line[size]) == std::string_view::npos) {
    size += line[size] == '\\' ? 2 : 1;
  }
  return std::min(size, line.size());
}

/// The character of a `\uXXXX` escape.
std::string code_unit(std::string_view digits, std::string_view origin) {
  std::uint16_t unit = 0;
  const char* const end = digits.data() + digits.size();
  if (digits.size() != 4 || std::from_chars(digits.data(), end, unit, 16).ptr != end) {
    refuse(R"({}: \u needs four hexadecimal digits; write a backslash as \\)", origin);
  }
  return decode_text({'\xFE', '\xFF', static_cast<char>(unit >> 8), static_cast<char>(unit)},
                     origin);
}

std::string unescape(std::string_view text, std::string_view origin) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\' || i + 1 == text.size()) {
      plain += text[i];
      continue;
    }
    switch (const char escaped = text[++i]) {
      case 't': plain += '\t'; break;
      case 'n': plain += '\n'; break;
      case 'r': plain += '\r'; break;
      case 'f': plain += '\f'; break;
      case 'u':
        plain += code_unit(text.substr(i + 1, 4), origin);
        i += 4;
        break;
      default: plain += escaped;
    }
  }
  return plain;
}

}  // namespace

void Properties::read_file(const std::string& path) { parse(read_text_file(path), path); }

void Properties::parse(std::string_view text, std::string_view name) {
  const std::string file = escape(name);
  files_ += files_.empty() ? file : ", " + file;

  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view part = skip_blanks(take_line(text));
    if (part.empty() || part.front() == '#' || part.front() == '!') continue;

    const std::string origin = fmt::format("{}:{}", file, number);
    std::string line;
    for (; is_continued(part); ++number) {
      line += part.substr(0, part.size() - 1);
      part = skip_blanks(take_line(text));
    }
    line += part;
    if (line.empty()) continue;

    const std::string_view key = std::string_view{line}.substr(0, key_size(line));
    std::string_view value = skip_blanks(std::string_view{line}.substr(key.size()));
    if (value.starts_with('=') || value.starts_with(':')) value.remove_prefix(1);
    set(unescape(key, origin), unescape(value, origin), origin);
  }
}

void Properties::assign(std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == std::string_view::npos || trim(assignment.substr(0, equals)).empty()) {
    refuse(R"(-p "{}": write key=value, such as -p recordcount=1000)", escape(assignment));
  }
  set(assignment.substr(0, equals), assignment.substr(equals + 1), "-p");
}

void Properties::set(std::string_view key, std::string_view value, std::string origin) {
  by_key_[to_lower(trim(key))] = {std::string{trim(value)}, std::move(origin)};
}

const Property* Properties::find(std::string_view key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : &found->second;
}

}  // namespace pippin::ycsb
