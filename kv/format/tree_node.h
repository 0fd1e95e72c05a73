#pragma once

#include <array>
#include <bit>
#include <string_view>

#include "kv/format/slot.h"
#include "rdma/buffer_pool.h"

namespace pippin::kv {

/// A local copy of an inner node of the tree.
///
/// A node consists of its slots, the *terminal* slot, the length of its prefix in 16 bits, and the
/// prefix. The prefix is everything that the node's keys have in common, and never changes. The key
/// that equals the prefix has the terminal slot; any other key is under the slot for its next byte.
/// A *wide* node has a slot for each byte. In smaller nodes, a slot permanently keeps its byte as
/// its fingerprint, and slots are taken in order, so that two writers of the same byte compete for
/// the same slot.
///
/// If a slot of a node is not frozen, the node is still in the tree. That holds even if the node's
/// address came from a cache.
class TreeNode {
 public:
  static constexpr std::array<std::size_t, 5> kCapacities{3, 11, 23, 47, 256};
  static constexpr std::size_t kWide = kCapacities.size() - 1;

  /// The pseudo-byte that marks the end of a key.
  static constexpr int kTerminal = -1;

  struct Child {
    int byte = kTerminal;
    SlotWord word;
  };

  static std::size_t shape_of(SlotWord node) { return node.marks() >> 2; }
  static std::size_t capacity_of(SlotWord node) { return kCapacities[shape_of(node)]; }
  static SlotWord word_for(Chunk chunk, std::size_t shape, std::uint8_t fingerprint) {
    return {fingerprint, chunk, static_cast<SlotWord::Marks>(SlotWord::kInner | shape << 2)};
  }

  /// The smallest shape (an index into `kCapacities`) that holds this many children.
  static std::size_t shape_for(std::size_t children) {
    std::size_t shape = 0;
    while (shape != kWide && kCapacities[shape] < children) ++shape;
    return shape;
  }

  static SizeClass class_of(std::size_t shape, std::size_t depth) {
    return SizeClass::at_least(prefix_offset(kCapacities[shape]) + depth);
  }

  static int byte_of(std::string_view key, std::size_t depth) {
    return depth < key.size() ? static_cast<std::uint8_t>(key[depth]) : kTerminal;
  }

  /// Lays a node out in `buffer`.
  static MutableBytes encode(std::size_t shape, std::string_view prefix,
                             std::span<const Child> children, rdma::Buffer& buffer);

  /// `bytes` is as long as the node's chunk.
  TreeNode(SlotWord word, MutableBytes bytes)
      : word_{word}, bytes_{bytes}, capacity_{capacity_of(word)} {}

  SlotWord word() const { return word_; }
  bool is_wide() const { return capacity_ == kCapacities[kWide]; }

  /// All slots. The terminal slot is the last.
  std::span<SlotWord> slots() const { return words_in(bytes_).first(capacity_ + 1); }

  SlotSnapshot snapshot(std::size_t index) const {
    return {word_.chunk().address() + index * sizeof(SlotWord), slots()[index]};
  }

  /// The byte of a slot that has a child.
  int byte_at(std::size_t index) const {
    return index == capacity_ ? kTerminal : slots()[index].fingerprint();
  }

  std::string_view prefix() const {
    const std::size_t offset = prefix_offset(capacity_);
    const auto depth = load<std::uint16_t>(&bytes_[offset - sizeof(std::uint16_t)]);
    return as_text(bytes_.subspan(offset)).substr(0, depth);
  }

  /// The slot for `byte`, or the empty slot that `byte` would take. If a full node has neither, the
  /// result has no address, and its word is 0, with the frozen bit set if the node's last slot is
  /// frozen.
  SlotSnapshot slot_for(int byte) const {
    if (byte == kTerminal) return snapshot(capacity_);
    if (is_wide()) return snapshot(static_cast<std::size_t>(byte));
    // Stop at the first empty slot. A READ is not atomic, so the copy may show a slot as empty
    // although a later slot is already taken.
    for (std::size_t index = 0; index < capacity_; ++index) {
      const SlotWord word = slots()[index];
      if (word.fingerprint() == byte || word.thawed() == SlotWord{}) return snapshot(index);
    }
    return {{}, slots()[capacity_ - 1].is_frozen() ? SlotWord{}.frozen() : SlotWord{}};
  }

  /// Calls `visit(byte, index)` for each child, from the highest byte down to the terminal. It
  /// orders the children with a bitmap, because the branches of a sort would be mispredicted.
  template <class Visit>
  void for_each_child_backwards(Visit visit) const {
    constexpr std::size_t kNoByte = 256;
    std::array<std::uint64_t, kNoByte / 64 + 1> present{};
    std::array<std::uint8_t, kNoByte + 1> index_of;
    for (std::size_t index = 0; index < capacity_; ++index) {
      const SlotWord word = slots()[index];
      const std::size_t byte = word.chunk() ? word.fingerprint() : kNoByte;
      present[byte / 64] |= std::uint64_t{1} << byte % 64;
      index_of[byte] = static_cast<std::uint8_t>(index);
    }
    for (std::size_t part = kNoByte / 64; part-- != 0;) {
      for (std::uint64_t rest = present[part]; rest != 0; rest ^= std::bit_floor(rest)) {
        const std::size_t byte = 64 * part + 63 - static_cast<std::size_t>(std::countl_zero(rest));
        visit(static_cast<int>(byte), std::size_t{index_of[byte]});
      }
    }
    if (slots()[capacity_].chunk()) visit(kTerminal, capacity_);
  }

  std::size_t count_children() const {
    return static_cast<std::size_t>(
        std::ranges::count_if(slots(), [](SlotWord word) { return word.chunk().bits() != 0; }));
  }

 private:
  static constexpr std::size_t prefix_offset(std::size_t capacity) {
    return (capacity + 1) * sizeof(SlotWord) + sizeof(std::uint16_t);
  }

  SlotWord word_;
  MutableBytes bytes_;
  std::size_t capacity_;
};

inline MutableBytes TreeNode::encode(std::size_t shape, std::string_view prefix,
                                     std::span<const Child> children, rdma::Buffer& buffer) {
  const std::size_t capacity = kCapacities[shape];
  const std::size_t offset = prefix_offset(capacity);
  const MutableBytes image = buffer.prepare(round_up(offset + prefix.size(), SizeClass::kUnit));
  std::ranges::fill(image, std::byte{});
  std::size_t next = 0;
  for (const auto& [byte, word] : children) {
    const auto fingerprint = static_cast<std::uint8_t>(byte);
    const std::size_t index = byte == kTerminal ? capacity : shape == kWide ? fingerprint : next++;
    words_in(image)[index] = word.with_fingerprint(fingerprint);
  }
  const auto depth = static_cast<std::uint16_t>(prefix.size());
  std::memcpy(&image[offset - sizeof depth], &depth, sizeof depth);
  prefix.copy(reinterpret_cast<char*>(image.data()) + offset, depth);
  return image;
}

}  // namespace pippin::kv
