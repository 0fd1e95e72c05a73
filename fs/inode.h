#pragma once

#include <sys/stat.h>

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"
#include "base/hash.h"

// The data structures of a file system. Clients and agents represent inodes in the same way. The
// plain structs, as `rpc::encode` writes them, are part of the stored format and of the protocol.
namespace pippin::fs {

/// Inode numbers are random, so that clients can choose them without coordination.
using InodeNumber = std::uint64_t;
using SessionId = std::uint32_t;

inline constexpr InodeNumber kRoot = 1;
inline constexpr std::size_t kBlockSize = 4096;
inline constexpr std::size_t kLongestName = 255;
inline constexpr std::size_t kLongestPath = 4095;
inline constexpr std::uint64_t kLargestFile = std::uint64_t{kBlockSize} << 32;

// These limits exist because a lease is granted together with its whole inode, in one message.
inline constexpr std::size_t kMostBlocksOfFile = 1 << 21;
inline constexpr std::size_t kHeaviestDirectory = 48 * kMiB;

/// A block is written once, and every replica has it at the same number.
struct Block {
  bool operator==(const Block&) const = default;

  static std::uint64_t sum_of(std::string_view bytes) { return hash_of_any(bytes, 0); }
  bool is(std::string_view bytes) const { return bytes.size() == stored && sum_of(bytes) == sum; }

  std::uint32_t number = 0;  ///< 0 for a hole.
  std::uint16_t stored = 0;  ///< How many bytes the checksum `sum` covers.
  std::uint16_t valid = 0;   ///< How many stored bytes are file data. The rest reads as zeros.
  std::uint64_t sum = 0;
};

struct PlacedBlock {
  bool operator==(const PlacedBlock&) const = default;

  std::uint32_t index = 0;  ///< The block's position in its file.
  Block block;
};

struct Child {
  bool operator==(const Child&) const = default;

  InodeNumber inode = 0;
  std::uint32_t type = 0;
};

/// A lease on an inode. There is one writer, or any number of readers.
struct InodeLease {
  SessionId session = 0;
  bool writes = false;
  std::uint64_t token = 0;  ///< Distinguishes this lease from the session's earlier leases.
};

/// The token of the lease that a client gets on an inode by creating the inode.
inline constexpr std::uint64_t kMakersToken = 1;

struct Attributes {
  bool operator==(const Attributes&) const = default;

  bool is_directory() const { return S_ISDIR(mode); }
  bool is_file() const { return S_ISREG(mode); }
  bool is_symlink() const { return S_ISLNK(mode); }

  std::uint32_t mode = 0;
  std::uint32_t links = 0;  ///< With 0 the inode is an *orphan*, which a client still has open.
  std::uint32_t owner = 0;
  std::uint32_t group = 0;
  std::uint64_t size = 0;
  std::int64_t accessed = 0;  ///< All three times are in nanoseconds since 1970.
  std::int64_t modified = 0;
  std::int64_t changed = 0;
  InodeNumber parent = 0;   ///< Set only for a directory.
  std::uint64_t stamp = 0;  ///< The stamp of the `Record` that last changed the inode.
};

/// An inode as it is sent and saved.
struct InodeImage {
  struct Named {
    std::string name;
    Child child;
  };

  InodeNumber number = 0;
  Attributes attributes;
  std::string target;
  std::vector<Named> children{};
  std::vector<PlacedBlock> blocks{};
  std::vector<InodeLease> holders{};
};

class Inode {
 public:
  // *Weight* is the size of metadata. These are upper bounds on the bytes that an empty inode, and
  // a directory entry without its name, take in an `InodeImage`.
  static constexpr std::size_t kBareWeight = 128;
  static constexpr std::size_t kNameWeight = 16;

  Inode() = default;
  explicit Inode(InodeImage image);
  InodeImage image(InodeNumber number) const;

  /// The weight of the inode, not counting its list of blocks.
  std::size_t weight() const { return kBareWeight + target.size() + weight_of_names_; }

  /// Null if there is none.
  const Child* child(std::string_view name) const {
    const auto found = children_.find(name);
    return found != children_.end() ? &found->second : nullptr;
  }
  const auto& children() const { return children_; }

  Block block(std::uint32_t index) const {
    const auto group = groups_.find(index / kGroup);
    return group != groups_.end() && index % kGroup < group->second.size()
               ? group->second[index % kGroup]
               : Block{};
  }
  std::size_t block_count() const { return block_count_; }

  /// The blocks from index `first` on, in order, without holes.
  std::vector<PlacedBlock> blocks(std::uint64_t first = 0) const;

  // Each returns the previous value.
  std::optional<Child> set_child(std::string_view name, std::optional<Child> child);
  Block set_block(std::uint32_t index, Block block);

  Attributes attributes;
  std::string target;  ///< Set only for a symbolic link.
  /// The leases on the inode. A client knows only its own. Some may belong to sessions that have
  /// ended.
  std::vector<InodeLease> holders;

 private:
  struct NameHash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(*-identifier-naming)
  };

  static constexpr std::uint32_t kGroup = 512;

  std::unordered_map<std::string, Child, NameHash, std::equal_to<>> children_;
  std::map<std::uint32_t, std::vector<Block>> groups_;
  std::size_t weight_of_names_ = 0;
  std::size_t block_count_ = 0;
};

using Inodes = std::unordered_map<InodeNumber, Inode>;

}  // namespace pippin::fs
