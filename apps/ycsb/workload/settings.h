#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "apps/ycsb/workload/properties.h"

namespace pippin::ycsb {

/// The whole number that `text` spells, as `1000000` or as `1e6`.
std::optional<std::uint64_t> parse_count(std::string_view text);

/// Reads properties as typed values. Each call returns `otherwise` for a key that is not set, and
/// refuses a bad value, naming its file, line and key.
class Settings {
 public:
  template <class Number>
  struct Range {
    Number least;
    Number most;
  };

  explicit Settings(const Properties& properties) : properties_{properties} {}

  std::uint64_t count(std::string_view key, std::uint64_t otherwise,
                      Range<std::uint64_t> range) const;
  double real(std::string_view key, double otherwise, Range<double> range) const;
  bool flag(std::string_view key, bool otherwise) const;
  std::string text(std::string_view key, std::string_view otherwise) const;

  /// The position of the value among `names`, the first of which is the default.
  std::size_t choice(std::string_view key, std::initializer_list<std::string_view> names) const;

  bool has(std::string_view key) const { return properties_.find(key) != nullptr; }

  /// Throws an error about the value of `key`, or its absence, that gives `reason`.
  [[noreturn]] void reject(std::string_view key, std::string_view reason) const;

 private:
  const Properties& properties_;
};

}  // namespace pippin::ycsb
