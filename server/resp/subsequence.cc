#include "server/resp/subsequence.h"

namespace pippin::serve::resp {
namespace {

/// A substring that both texts have.
struct Match {
  std::size_t in_one;
  std::size_t in_other;
  std::size_t size;
};

/// The substrings that make up a longest common subsequence, last first.
std::vector<Match> common_stretches(std::string_view one, std::string_view other) {
  constexpr std::size_t kMostCells = std::size_t{1} << 24;
  const std::size_t width = other.size() + 1;
  if ((one.size() + 1) * width > kMostCells)
    refuse("the product of the strings' lengths is past the limit of 16 million for LCS");
  std::vector<std::uint16_t> cells((one.size() + 1) * width);
  const auto longest = [&](std::size_t i, std::size_t j) -> auto& { return cells[i * width + j]; };
  for (std::size_t i = 1; i <= one.size(); ++i) {
    for (std::size_t j = 1; j <= other.size(); ++j) {
      longest(i, j) = one[i - 1] == other[j - 1] ? longest(i - 1, j - 1) + 1
                                                 : std::max(longest(i - 1, j), longest(i, j - 1));
    }
  }

  std::vector<Match> found;
  for (std::size_t i = one.size(), j = other.size(); i != 0 && j != 0;) {
    if (one[i - 1] != other[j - 1]) {
      longest(i - 1, j) > longest(i, j - 1) ? --i : --j;
      continue;
    }
    if (found.empty() || found.back().in_one != i || found.back().in_other != j)
      found.push_back({});
    found.back() = {--i, --j, found.back().size + 1};
  }
  return found;
}

}  // namespace

void reply_with_subsequence(Call& call, std::string_view one, std::string_view other) {
  bool wants_length = false;
  bool wants_places = false;
  bool wants_sizes = false;
  std::int64_t shortest = 0;
  for (std::size_t arg = 3; arg < call.args.size(); ++arg) {
    if (call.is(arg, "len")) {
      wants_length = true;
    } else if (call.is(arg, "idx")) {
      wants_places = true;
    } else if (call.is(arg, "withmatchlen")) {
      wants_sizes = true;
    } else if (call.is(arg, "minmatchlen") && arg + 1 < call.args.size()) {
      shortest = call.integer(++arg);
    } else {
      refuse_syntax();
    }
  }
  if (wants_length && wants_places)
    refuse("If you want both the length and indexes, please just use IDX.");

  std::vector<Match> found = common_stretches(one, other);
  std::string common;
  for (const Match& match : found) common.insert(0, one.substr(match.in_one, match.size));
  Writer& reply = call.reply;
  if (!wants_places) return wants_length ? reply.integer(common.size()) : reply.bulk(common);

  std::erase_if(found, [&](const Match& match) { return std::cmp_less(match.size, shortest); });
  reply.map(2);
  reply.bulk("matches");
  reply.array(found.size());
  for (const Match& match : found) {
    reply.array(wants_sizes ? 3 : 2);
    for (const std::size_t start : {match.in_one, match.in_other}) {
      reply.array(2);
      reply.integer(start);
      reply.integer(start + match.size - 1);
    }
    if (wants_sizes) reply.integer(match.size);
  }
  reply.bulk("len");
  reply.integer(common.size());
}

}  // namespace pippin::serve::resp
