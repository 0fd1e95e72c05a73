#include "apps/ycsb/workload/properties.h"

#include <algorithm>

#include "base/files/messages.h"
#include "base/files/text_file.h"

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

std::string unescape(std::string_view text, std::string_view origin) {
  constexpr std::string_view kEscapes = "tnrf";
  constexpr std::string_view kEscaped = "\t\n\r\f";
  std::string plain;
  while (!text.empty()) {
    if (text.starts_with("\\u")) {
      plain += take_unicode_escapes(text, origin);
    } else if (text.front() == '\\' && text.size() > 1) {
      const std::size_t known = kEscapes.find(text[1]);
      plain += known != std::string_view::npos ? kEscaped[known] : text[1];
      text.remove_prefix(2);
    } else {
      plain += text.front();
      text.remove_prefix(1);
    }
  }
  if (plain.find('\0') != std::string::npos) refuse(R"({}: text cannot hold \u0000)", origin);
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
