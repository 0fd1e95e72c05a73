#pragma once

#include <pippin/fs/file_system.h>

#include "fs/entry.h"

// What each log entry does, and when it is refused. A client runs these rules on its cache, and an
// agent runs the same rules to validate and publish the log, so the two cannot disagree.
namespace pippin::fs {

/// Throws a `FileError` with the system's message for the `errno` value `number`.
[[noreturn]] void refuse(int number);

/// The credentials of the calling process.
Credentials own_credentials();

/// The inodes that an entry is applied to.
class Site {
 public:
  virtual ~Site() = default;

  virtual const Credentials& credentials() const = 0;

  // Each throws unless a lease allows the access. Call `write` before changing an inode.
  virtual const Inode& read(InodeNumber number) = 0;
  virtual Inode& write(InodeNumber number) = 0;

  virtual Inode& create(InodeNumber number) = 0;
  virtual void destroy(InodeNumber number) = 0;
  virtual void note_orphan(InodeNumber number) = 0;
  virtual void release(const Release& lease) = 0;

  virtual void take_block(std::uint32_t /*number*/) {}
  virtual void set_block(Inode& inode, std::uint32_t index, Block block) {
    inode.set_block(index, block);
  }
  virtual void set_child(Inode& inode, std::string_view name, std::optional<Child> child) {
    inode.set_child(name, child);
  }
};

/// Applies the entry. It throws, a `FileError` or whatever `site` throws, only before its first
/// change.
void apply(const Entry& entry, Site& site);

/// An upper bound on what the entry adds to the total weight of all inodes.
std::size_t weight_of(const Entry& entry);

/// Throws `EACCES` unless the user may do all of `wanted`, a mask of `R_OK`, `W_OK` and `X_OK`.
void check_access(const Attributes& attributes, const Credentials& who, unsigned wanted);

/// The directory's entry for `name`, or null. Throws the errors that a look-up in the kernel gives.
const Child* find_child(const Inode& directory, std::string_view name, const Credentials& who);

}  // namespace pippin::fs
