#include <array>
#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include <pippin/size.h>

#include "base/fail.h"
#include "base/text.h"

namespace pippin {

std::uint64_t parse_size(std::string_view text) {
  constexpr std::string_view kPrefixes = "kmgtp";
  constexpr double kLimit = 0x1p53;  // Up to here a double holds every integer.

  const std::string_view trimmed = trim(text);
  const char* const end = trimmed.data() + trimmed.size();
  double number = 0;
  const auto [rest, error] = std::from_chars(trimmed.data(), end, number, std::chars_format::fixed);
  std::string unit = to_lower(trim({rest, end}));
  if (!unit.empty() && kPrefixes.find(unit.front()) != std::string_view::npos) {
    number = std::ldexp(number, 10 * static_cast<int>(kPrefixes.find(unit.front()) + 1));
    unit.erase(0, unit.size() > 1 && unit[1] == 'i' ? 2 : 1);
  }
  if (error != std::errc{} || !(number >= 0) || !(unit.empty() || unit == "b")) {
    fail(Errc::kInvalidArgument, "{} is not a size; write one such as 4096, 512MiB or 1.5G",
         quote(text));
  }
  if (number > kLimit) fail(Errc::kInvalidArgument, "{} is past the limit of 8 PiB", quote(text));
  return static_cast<std::uint64_t>(number);
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  auto number = static_cast<double>(bytes);
  for (; number >= 1024; number /= 1024) ++unit;
  return fmt::format("{:g} {}", std::round(number * 10) / 10, kUnits.at(unit));
}

}  // namespace pippin
