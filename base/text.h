#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pippin {

/// Drops white space from both ends.
std::string_view trim(std::string_view text);

/// Each changes only ASCII letters.
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);

bool is_utf8(std::string_view text);

/// The parts between separators, empty ones included.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The parts before and after the first `separator`, each trimmed.
std::pair<std::string_view, std::string_view> cut_at(std::string_view text, char separator);

/// Removes the first line from `text` and returns it. A line ends with LF, CR or CR LF.
std::string_view take_line(std::string_view& text);

/// As "1 key" or "2 keys"; the plural adds `ending`.
std::string counted(std::uint64_t count, std::string_view noun, std::string_view ending = "s");

/// Adds an item to a list that has commas between them.
void add_with_comma(std::string& list, std::string_view item);

/// The texts, with commas between them.
template <class Texts>
std::string with_commas(const Texts& texts) {
  std::string list;
  for (const auto& text : texts) add_with_comma(list, text);
  return list;
}

/// The number that the whole of `text` spells, if it does and the number fits.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text) {
  Integer value{};
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc{} || rest != end) return std::nullopt;
  return value;
}

}  // namespace pippin
