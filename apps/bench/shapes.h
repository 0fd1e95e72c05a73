#pragma once

#include <deque>
#include <string>
#include <vector>

#include <pippin/rpc/serialize.h>

// The messages of `pippin bench serialize`, as in-memory structs. The peer benchmarks of other
// libraries start from the same structs.
namespace pippin::bench {

inline constexpr std::array<std::string_view, 8> kShapes{
    "string64", "string1k", "string64k", "tree1", "tree3", "tree5", "record", "pairs"};

struct Text {
  std::string_view text;
};

struct Tree {
  std::uint32_t id = 0;
  std::string_view label;
  rpc::List<Tree> children;  ///< Two, or none.
};

struct Mixed {
  std::uint64_t id, created;
  std::int64_t balance;
  std::uint32_t region, flags, visits;
  std::int32_t offset;
  std::uint16_t port, year;
  std::uint8_t level, kind;
  bool active, verified;
  double latitude, longitude;
  float score;
  std::string_view name, email, city, tag;
};

struct Pair {
  std::string_view key;
  std::string_view value;
};

struct Pairs {
  rpc::List<Pair> pairs;
};

/// Reads a string the same way for every library: its size, and its first and last bytes.
inline std::uint64_t digest_of(const void* data, std::size_t size) {
  const auto* const bytes = static_cast<const unsigned char*>(data);
  return size == 0 ? 0 : size + bytes[0] + bytes[size - 1];
}

/// The sum of the numbers, each truncated to an integer.
template <class... Number>
std::uint64_t sum_of(Number... number) {
  return (static_cast<std::uint64_t>(static_cast<std::int64_t>(number)) + ...);
}

/// An optimization barrier: the compiler must assume that `memory` is both read and written.
inline void obscure(const void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

class Samples {
 public:
  /// Returns `fn(sample)`. A tree of depth 1 has a root and two leaves.
  template <class Fn>
  auto with(std::string_view shape, Fn fn) {
    if (shape == "string64") return fn(Text{text(64)});
    if (shape == "string1k") return fn(Text{text(1024)});
    if (shape == "string64k") return fn(Text{text(65'536)});
    if (shape.starts_with("tree")) return fn(tree(shape.back() - '0'));
    if (shape == "record") {
      return fn(Mixed{0x1234'5678'9abc,
                      1'700'000'000,
                      -250'000,
                      17,
                      0x8041,
                      93'211,
                      -3'600,
                      8'080,
                      1'987,
                      3,
                      9,
                      true,
                      true,
                      48.85,
                      2.35,
                      7.5F,
                      text(12),
                      text(24),
                      text(8),
                      text(4)});
    }
    while (pairs_.size() < 100) pairs_.push_back({text(16), text(32)});
    return fn(Pairs{pairs_});
  }

 private:
  std::string_view text(std::size_t size) {
    return texts_.emplace_back(size, static_cast<char>('a' + texts_.size() % 26));
  }

  Tree tree(int depth) {
    Tree node{static_cast<std::uint32_t>(1'000 + texts_.size()), text(16), {}};
    if (depth != 0)
      node.children = twins_.emplace_back(std::array{tree(depth - 1), tree(depth - 1)});
    return node;
  }

  std::deque<std::string> texts_;
  std::deque<std::array<Tree, 2>> twins_;
  std::vector<Pair> pairs_;
};

}  // namespace pippin::bench
