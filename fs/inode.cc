#include "fs/inode.h"

#include <utility>

namespace pippin::fs {

Inode::Inode(InodeImage image)
    : attributes{image.attributes},
      target{std::move(image.target)},
      holders{std::move(image.holders)} {
  if (!image.children.empty()) children_.reserve(image.children.size());
  for (const auto& [name, child] : image.children) set_child(name, child);
  for (const auto& [index, block] : image.blocks) set_block(index, block);
}

InodeImage Inode::image(InodeNumber number) const {
  InodeImage image{number, attributes, target, {}, blocks(), holders};
  image.children.reserve(children_.size());
  for (const auto& [name, child] : children_) image.children.push_back({name, child});
  return image;
}

std::vector<PlacedBlock> Inode::blocks(std::uint64_t first) const {
  std::vector<PlacedBlock> placed;
  for (auto group = groups_.lower_bound(static_cast<std::uint32_t>(first / kGroup));
       group != groups_.end(); ++group) {
    std::uint32_t index = group->first * kGroup;
    for (const Block& block : group->second) {
      if (block.number != 0 && index >= first) placed.push_back({index, block});
      ++index;
    }
  }
  return placed;
}

std::optional<Child> Inode::set_child(std::string_view name, std::optional<Child> child) {
  const auto found = children_.find(name);
  if (found == children_.end()) {
    if (!child) return std::nullopt;
    children_.emplace(name, *child);
    weight_of_names_ += kNameWeight + name.size();
    return std::nullopt;
  }
  if (child) return std::exchange(found->second, *child);
  const Child old = found->second;
  weight_of_names_ -= kNameWeight + name.size();
  children_.erase(found);
  return old;
}

Block Inode::set_block(std::uint32_t index, Block block) {
  std::vector<Block>& group = groups_[index / kGroup];
  if (group.size() <= index % kGroup) group.resize(index % kGroup + 1);
  const Block old = std::exchange(group[index % kGroup], block);
  block_count_ += (block.number != 0 ? 1 : 0) - (old.number != 0 ? 1 : 0);
  while (!group.empty() && group.back().number == 0) group.pop_back();
  if (group.empty()) groups_.erase(index / kGroup);
  return old;
}

}  // namespace pippin::fs
