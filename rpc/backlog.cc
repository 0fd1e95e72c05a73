#include "rpc/backlog.h"

#include <algorithm>

namespace pippin::rpc {

void Backlog::advance(std::size_t bytes) {
  size_ -= bytes;
  while (bytes != 0 && bytes >= pieces_[next_].size()) bytes -= pieces_[next_++].size();
  if (bytes != 0) pieces_[next_] = pieces_[next_].subspan(bytes);
}

void Backlog::pass_on(std::size_t most, Backlog& to) {
  to.size_ = for_first(pieces(), most, [&](Bytes part) { to.pieces_.push_back(part); });
  advance(to.size_);
}

void Backlog::detach() {
  list();
  for (std::size_t i = std::max(next_, detached_); i < pieces_.size(); ++i) {
    const MutableBytes copy = blocks_.emplace_back(pieces_[i].size()).bytes();
    std::ranges::copy(std::exchange(pieces_[i], copy), copy.begin());
  }
  detached_ = pieces_.size();
}

void Backlog::clear() {
  pieces_.clear();
  blocks_.clear();
  next_ = detached_ = size_ = 0;
  unlisted_ = out_ = end_ = nullptr;
}

// Blocks start small, since a server may have a few bytes for each of thousands of connections.
void Backlog::add_block(std::size_t least) {
  list();
  const std::size_t usual = std::clamp(4 * size_, 2 * kKiB, kLargestSmall);
  const MutableBytes block = blocks_.emplace_back(std::max(least, usual)).bytes();
  unlisted_ = out_ = block.data();
  end_ = out_ + block.size();
}

}  // namespace pippin::rpc
