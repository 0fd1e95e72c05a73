#include "apps/ycsb/workload/length_histogram.h"

#include <map>

#include <pippin/kv/store.h>

#include "apps/ycsb/workload/settings.h"
#include "base/files/messages.h"

namespace pippin::ycsb {

std::vector<LengthBucket> parse_length_histogram(std::string_view text, std::string_view name) {
  constexpr std::uint64_t kMaxCount = 1'000'000'000'000;
  const std::string file = escape(name);
  std::uint64_t block_size = 0;
  std::map<std::uint64_t, std::uint64_t> count_by_length;

  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = trim(take_line(text));
    if (line.empty() || line.starts_with('#')) continue;
    const std::string_view first = line.substr(0, line.find_first_of(" \t"));
    const std::optional<std::uint64_t> second = parse_count(trim(line.substr(first.size())));

    if (block_size == 0) {
      block_size = second.value_or(0);
      if (to_lower(first) != "blocksize" || block_size == 0) {
        refuse(R"({}:{}: expected "BlockSize BYTES", not "{}")", file, number, escape(line));
      }
      continue;
    }
    const std::optional<std::uint64_t> bucket = parse_count(first);
    if (!bucket || !second || *second > kMaxCount) {
      refuse(R"({}:{}: expected "BUCKET COUNT" with a count of at most {}, not "{}")", file, number,
             kMaxCount, escape(line));
    }
    if (*second == 0) continue;
    if (*bucket >= kv::kMaxValueSize / block_size) {
      refuse("{}:{}: the fields of bucket {} are past the limit of {} bytes", file, number, *bucket,
             kv::kMaxValueSize);
    }
    count_by_length[(*bucket + 1) * block_size] += *second;
  }
  if (count_by_length.empty()) refuse("{}: no bucket has a count above zero", file);

  std::vector<LengthBucket> buckets;
  buckets.reserve(count_by_length.size());
  std::uint64_t total = 0;
  for (const auto& [length, count] : count_by_length) buckets.push_back({length, total += count});
  return buckets;
}

}  // namespace pippin::ycsb
