#include "kv/index/node_cache.h"

#include <algorithm>
#include <array>

namespace pippin::kv {
namespace {

constexpr std::uint64_t kEmptyPrefix = 0x2545f4914f6cdd1d;
constexpr std::size_t kFewestEntries = 256;
constexpr std::uint16_t kChances = 16;

/// Goes byte by byte, so that all of a key's prefixes are hashed in one pass.
std::uint64_t extend_hash(std::uint64_t hash, std::string_view more) {
  for (const char byte : more) {
    hash = std::rotl(hash ^ static_cast<std::uint8_t>(byte), 23) * 0x9e3779b97f4a7c15;
  }
  return hash;
}

}  // namespace

NodeCache::NodeCache(const Heap& heap, std::size_t bytes)
    : heap_{heap}, most_entries_{std::bit_floor(std::max<std::size_t>(bytes / sizeof(Entry), 2))} {
  start_afresh(std::min(kFewestEntries, most_entries_));
}

void NodeCache::start_afresh(std::size_t size) {
  generation_ = heap_.reclaimer().generation();
  entries_.assign(size, {});
  shift_ = static_cast<unsigned>(std::countl_zero(size) + 1);
  used_ = 0;
  depths_.clear();
}

NodeCache::Hit NodeCache::find(std::string_view key) const {
  std::array<std::uint64_t, kMostDepths> hashes;
  std::size_t count = 0;
  std::size_t hashed = 0;
  for (std::uint64_t hash = kEmptyPrefix; count < depths_.size() && depths_[count] <= key.size();
       ++count) {
    hash = extend_hash(hash, key.substr(hashed, depths_[count] - hashed));
    hashed = depths_[count];
    hashes[count] = hash;
    prefetch(&entries_[index_of(hash)]);
  }
  while (count-- != 0) {
    const Entry& entry = entries_[index_of(hashes[count])];
    if (entry.tag == static_cast<std::uint32_t>(hashes[count]) && entry.depth == depths_[count]) {
      return {entry.node, entry.depth};
    }
  }
  return {};
}

void NodeCache::remember(std::string_view prefix, SlotWord node, std::uint64_t begun) {
  if (begun != heap_.reclaimer().generation())
    // The node may have been unlinked before the generation changed, and its memory reused.
    return;
  if (2 * used_ > entries_.size() && entries_.size() < most_entries_) {
    start_afresh(std::min(4 * entries_.size(), most_entries_));
  }
  const auto depth = static_cast<std::uint16_t>(prefix.size());
  if (const auto at = std::ranges::lower_bound(depths_, depth);
      at == depths_.end() || *at != depth) {
    if (at == depths_.end() && depths_.size() == kMostDepths) return;
    depths_.insert(at, depth);
    depths_.resize(std::min(depths_.size(), kMostDepths));
  }

  // On a collision, prefer the node nearer the root, because it serves more keys.
  const std::uint64_t hash = extend_hash(kEmptyPrefix, prefix);
  Entry& entry = entries_[index_of(hash)];
  if (!entry.node.chunk()) {
    ++used_;
  } else if (entry.depth < depth && entry.chances-- != 0) {
    return;
  }
  entry = {node.thawed(), static_cast<std::uint32_t>(hash), depth, kChances};
}

void NodeCache::forget(std::string_view prefix) {
  entries_[index_of(extend_hash(kEmptyPrefix, prefix))] = {};
}

}  // namespace pippin::kv
