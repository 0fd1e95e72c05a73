#include "apps/ycsb/workload/ignored.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/files/messages.h"

namespace pippin::ycsb {
namespace {

constexpr auto kKnown = std::to_array<std::string_view>({
    "dataintegrity",
    "exponential.frac",
    "exponential.percentile",
    "fieldcount",
    "fieldlength",
    "fieldlengthdistribution",
    "fieldlengthhistogram",
    "fieldnameprefix",
    "hotspotdatafraction",
    "hotspotopnfraction",
    "insertcount",
    "insertorder",
    "insertproportion",
    "insertstart",
    "maxexecutiontime",
    "maxscanlength",
    "minfieldlength",
    "minscanlength",
    "operationcount",
    "readallfields",
    "readmodifywriteproportion",
    "readproportion",
    "recordcount",
    "requestdistribution",
    "scanlengthdistribution",
    "scanproportion",
    "seed",
    "status.interval",
    "target",
    "threadcount",
    "updateproportion",
    "workload",
    "writeallfields",
    "zeropadding",
    "zipfianconstant",
});

/// Levenshtein's distance as a share of the longer word, so that short names have no advantage.
double difference(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return static_cast<double>(row.back()) / static_cast<double>(std::max(a.size(), b.size()));
}

std::string_view nearest_known(std::string_view key) {
  constexpr std::size_t kLongestCompared = 64;
  return *std::ranges::min_element(kKnown, {}, [key](std::string_view known) {
    return difference(key.substr(0, kLongestCompared), known);
  });
}

}  // namespace

std::vector<std::string> describe_ignored(const Properties& properties) {
  constexpr std::size_t kMostNamed = 50;
  std::vector<std::string> warnings;
  std::size_t ignored = 0;
  for (const auto& [key, property] : properties) {
    if (std::ranges::count(kKnown, key) != 0 || ++ignored > kMostNamed) continue;
    warnings.push_back(fmt::format(R"({}: ignoring "{}"; the nearest known property is {})",
                                   property.origin, escape(key), nearest_known(key)));
  }
  if (ignored > kMostNamed) {
    warnings.push_back(fmt::format("ignoring {} more properties", ignored - kMostNamed));
  }
  return warnings;
}

}  // namespace pippin::ycsb
