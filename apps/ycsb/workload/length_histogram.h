#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace pippin::ycsb {

/// A field length, and how often it and all the shorter ones occur.
struct LengthBucket {
  std::uint64_t length = 0;
  std::uint64_t cumulative_count = 0;
};

/// Reads the text of a `fieldlengthhistogram` file: a line `BlockSize N`, then lines `BUCKET COUNT`
/// in which bucket 0 stands for one block, 1 for two, and so on. Returns at least one bucket,
/// shortest first, and no empty buckets. Error messages refer to the text as `name`.
std::vector<LengthBucket> parse_length_histogram(std::string_view text, std::string_view name);

}  // namespace pippin::ycsb
