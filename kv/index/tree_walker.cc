#include "kv/index/tree_walker.h"

#include <algorithm>

namespace pippin::kv {
namespace {

/// An estimate of how many keys are under a node of each shape. Too high an estimate costs extra
/// round trips, and too low an estimate wastes READs.
constexpr std::array<std::size_t, TreeNode::kCapacities.size()> kKeysUnder{2, 10, 24, 48, 128};

}  // namespace

void TreeWalker::walk(Position& position, WalkBatch& walked) {
  const std::size_t goal = walked.slots.size() + std::max<std::size_t>(walked.wanted, 1);
  begun_ = cache_.begin();
  while (!position.is_over && walked.slots.size() < goal) {
    const std::optional<std::string_view> started_at = start(position, walked);
    while (!ahead_.empty() && walked.slots.size() < goal) {
      if (ahead_.back().snapshot.word.is_inner()) {
        open_nodes(position, walked, goal - walked.slots.size());
      } else {
        walked.slots.push_back(ahead_.back().snapshot);
        ahead_.pop_back();
      }
    }
    if (!ahead_.empty()) {
      position.from = prefix_of(ahead_.back());
      if (ahead_.back().byte != TreeNode::kTerminal) {
        position.from += static_cast<char>(ahead_.back().byte);
      }
    } else {
      position.from = started_at.value_or("");
      position.is_over = !pass_prefix(position.from);
    }
    position.is_over |= position.to && position.from >= *position.to;
    begun_ = cache_.begin();
  }
}

std::optional<std::string_view> TreeWalker::start(const Position& position, WalkBatch& walked) {
  ahead_.clear();
  prefixes_.clear();
  const NodeCache::Hit hit = walked.wants_parts ? NodeCache::Hit{} : cache_.find(position.from);
  if (const Chunk chunk = hit.node.chunk()) {
    const MutableBytes copy = buffer_.prepare(chunk.size());
    rdma::read(connection_, chunk.address(), copy);
    const TreeNode node{hit.node, copy};
    if (position.from.starts_with(node.prefix()) &&
        std::ranges::none_of(node.slots(), &SlotWord::is_frozen)) {
      push_children(node, position, walked);
      return start_ = node.prefix();
    }
    cache_.forget(std::string_view{position.from}.substr(0, hit.depth));
  }
  const SlotWord root{rdma::read_word(connection_, root_)};
  if (root.chunk()) ahead_.push_back({{root_, root}});
  return std::nullopt;
}

bool TreeWalker::leads_to(const Branch& branch, std::string_view key) const {
  return TreeNode::byte_of(key, branch.prefix_size) == branch.byte &&
         key.starts_with(prefix_of(branch));
}

void TreeWalker::open_nodes(const Position& position, WalkBatch& walked, std::size_t missing) {
  // On the way down to the first key, open one node at a time. Its siblings are whole subtrees,
  // most of which the walk will not need.
  const bool is_descent = leads_to(ahead_.back(), position.from);
  std::size_t size = 0;
  opening_.clear();
  for (std::size_t promised = 0; !ahead_.empty() && promised < (is_descent ? 1 : missing);) {
    const SlotWord word = opening_.emplace_back(ahead_.back()).snapshot.word;
    ahead_.pop_back();
    promised += word.is_inner() ? kKeysUnder[TreeNode::shape_of(word)] : 1;
    size += word.is_inner() ? word.chunk().size() : 0;
  }

  const MutableBytes copies = buffer_.prepare(size);
  std::size_t offset = 0;
  rdma::Batch batch{connection_};
  for (const Branch& branch : opening_) {
    if (!branch.snapshot.word.is_inner()) continue;
    const Chunk chunk = branch.snapshot.word.chunk();
    batch.read(chunk.address(), copies.subspan(offset, chunk.size()));
    offset += chunk.size();
  }
  batch.wait();

  // NOLINTNEXTLINE(modernize-loop-convert)
  for (auto branch = opening_.rbegin(); branch != opening_.rend(); ++branch) {
    const SlotWord word = branch->snapshot.word;
    if (!word.is_inner()) {
      ahead_.push_back(*branch);
      continue;
    }
    offset -= word.chunk().size();
    const TreeNode node{word, copies.subspan(offset, word.chunk().size())};
    if (is_descent && !walked.wants_parts) cache_.remember(node.prefix(), word, begun_);
    push_children(node, position, walked);
  }
}

void TreeWalker::push_children(const TreeNode& node, const Position& position, WalkBatch& walked) {
  const std::string_view prefix = node.prefix();
  int first = TreeNode::kTerminal;
  if (position.from.starts_with(prefix)) {
    first = TreeNode::byte_of(position.from, prefix.size());
  } else if (prefix < position.from) {
    return;
  }
  int last = UINT8_MAX;
  if (position.to) {
    if (prefix >= *position.to) return;
    if (position.to->starts_with(prefix)) last = TreeNode::byte_of(*position.to, prefix.size());
  }
  if (walked.wants_parts && first == TreeNode::kTerminal) {
    walked.parts.push_back({node.word().chunk(), /*is_movable=*/true, node.word().bits()});
  }

  const auto offset = static_cast<std::uint32_t>(prefixes_.size());
  prefixes_ += prefix;
  node.for_each_child_backwards([&](int byte, std::size_t index) {
    if (byte < first || byte > last) return;
    // Assign field by field: copying a struct that was just assembled would stall the CPU.
    Branch& branch = ahead_.emplace_back();
    branch.snapshot = node.snapshot(index);
    branch.prefix_offset = offset;
    branch.prefix_size = static_cast<std::uint16_t>(prefix.size());
    branch.byte = static_cast<std::int16_t>(byte);
  });
}

}  // namespace pippin::kv
