#pragma once

#include <variant>

#include "fs/inode.h"

// The entries of a client's log. Each describes one thing that the client has done.
namespace pippin::fs {

struct Make {
  InodeNumber parent = 0;
  std::string_view name;
  InodeNumber inode = 0;
  std::uint32_t mode = 0;
  std::uint32_t owner = 0;
  std::uint32_t group = 0;
  std::string_view target{};
};

struct Link {
  InodeNumber parent = 0;
  std::string_view name;
  InodeNumber inode = 0;
};

struct Remove {
  InodeNumber parent = 0;
  std::string_view name;
  bool is_directory = false;
};

struct Rename {
  InodeNumber from = 0;
  std::string_view old_name;
  InodeNumber to = 0;
  std::string_view new_name;
  bool may_replace = true;
};

struct Alter {
  InodeNumber inode = 0;
  std::optional<std::uint32_t> mode{};
  std::optional<std::uint32_t> owner{};
  std::optional<std::uint32_t> group{};
  std::optional<std::uint64_t> size{};
  std::optional<std::int64_t> accessed{};
  std::optional<std::int64_t> modified{};
};

/// Replaces one block of a file with a new block from the client's reservation.
struct WriteBlock {
  InodeNumber inode = 0;
  PlacedBlock placed;
};

/// Deletes an orphan: an inode that has no names left.
struct Forget {
  InodeNumber inode = 0;
};

/// Gives up a lease. As a log entry, it takes effect after everything that was done under the
/// lease.
struct Release {
  InodeNumber inode = 0;
  std::uint64_t token = 0;
};

struct Entry {
  std::int64_t time = 0;
  std::variant<WriteBlock, Make, Link, Remove, Rename, Alter, Forget, Release> change;
};

struct Credentials {
  std::uint32_t user = 0;
  std::uint32_t group = 0;
  std::vector<std::uint32_t> groups{};
};

}  // namespace pippin::fs
