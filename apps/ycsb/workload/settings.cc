#include "apps/ycsb/workload/settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include "base/files/messages.h"

namespace pippin::ycsb {
namespace {

template <class Number>
std::optional<Number> parse(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc{} || rest != end) return std::nullopt;
  return number;
}

}  // namespace

std::optional<std::uint64_t> parse_count(std::string_view text) {
  // A point is allowed only before an exponent: 1.000 is a thousand to some people, one to others.
  if (text.find_first_of("eE") == std::string_view::npos) return parse<std::uint64_t>(text);
  const double number = parse<double>(text).value_or(-1);
  if (number < 0 || number > 0x1p53 || number != std::floor(number)) return std::nullopt;
  return static_cast<std::uint64_t>(number);
}

std::uint64_t Settings::count(std::string_view key, std::uint64_t otherwise,
                              Range<std::uint64_t> range) const {
  if (!has(key)) return otherwise;
  const std::optional<std::uint64_t> number = parse_count(text(key, {}));
  if (!number || *number < range.least || *number > range.most) {
    reject(key, fmt::format("expected a whole number from {} to {}, without separators or units",
                            range.least, range.most));
  }
  return *number;
}

double Settings::real(std::string_view key, double otherwise, Range<double> range) const {
  if (!has(key)) return otherwise;
  const std::optional<double> number = parse<double>(text(key, {}));
  if (!number || std::isnan(*number) || *number < range.least || *number > range.most) {
    reject(key, fmt::format("expected a number from {} to {}, written like 0.5", range.least,
                            range.most));
  }
  return *number;
}

bool Settings::flag(std::string_view key, bool otherwise) const {
  return has(key) ? choice(key, {"true", "false"}) == 0 : otherwise;
}

std::string Settings::text(std::string_view key, std::string_view otherwise) const {
  const Property* const property = properties_.find(key);
  return property != nullptr ? property->value : std::string{otherwise};
}

std::size_t Settings::choice(std::string_view key,
                             std::initializer_list<std::string_view> names) const {
  const auto* const found = std::ranges::find(names, to_lower(text(key, *names.begin())));
  if (found == names.end()) reject(key, "expected one of " + with_commas(names));
  return found - names.begin();
}

void Settings::reject(std::string_view key, std::string_view reason) const {
  if (const Property* const property = properties_.find(key)) {
    refuse(R"({}: {} is "{}": {})", property->origin, key, escape(property->value), reason);
  }
  const std::string& files = properties_.files();
  refuse("{}: {} is not set: {}", files.empty() ? "no workload file (-P)" : files, key, reason);
}

}  // namespace pippin::ycsb
