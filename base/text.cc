#include "base/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include <boost/locale/encoding_utf.hpp>

namespace pippin {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\f\v";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string to_lower(std::string_view text) {
  std::string lowered{text};
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lowered;
}

std::string to_upper(std::string_view text) {
  std::string raised{text};
  for (char& letter : raised) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return raised;
}

bool is_utf8(std::string_view text) {
  // The conversion skips whatever is not valid.
  return boost::locale::conv::utf_to_utf<char>(text.data(), text.data() + text.size()) == text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (;;) {
    const std::size_t end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::pair<std::string_view, std::string_view> cut_at(std::string_view text, char separator) {
  const std::size_t place = std::min(text.find(separator), text.size());
  return {trim(text.substr(0, place)), trim(text.substr(std::min(place + 1, text.size())))};
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  return line;
}

std::string counted(std::uint64_t count, std::string_view noun, std::string_view ending) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : ending);
}

void add_with_comma(std::string& list, std::string_view item) {
  list.append(list.empty() ? "" : ", ").append(item);
}

}  // namespace pippin
