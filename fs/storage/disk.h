#pragma once

#include <memory>
#include <string>

#include "base/bytes.h"

namespace pippin::fs {

/// The files of a data directory. A write is sure to survive a power loss only after its file is
/// flushed; until then, any subset of its sectors may survive. Calls may park, and throw `Error`.
class Disk {
 public:
  enum class File { kBlocks, kJournal0, kJournal1 };

  /// Makes the folder if it is missing, and locks it.
  static std::unique_ptr<Disk> open(const std::string& folder);

  virtual ~Disk() = default;

  /// Allocates the space at once, so that no later write can run out of space. Throws
  /// `Errc::kFull`.
  virtual void allocate(File file, std::uint64_t size) = 0;
  virtual std::uint64_t free_bytes() = 0;

  /// Bytes past the end of the file read as zeros.
  virtual void read(File file, std::uint64_t offset, MutableBytes into) = 0;

  struct Piece {
    std::uint64_t offset = 0;
    std::string_view bytes;
  };
  virtual void write(File file, std::span<const Piece> pieces) = 0;
  virtual void flush(File file) = 0;

  /// For messages, and for clients to map.
  virtual std::string path_of(File file) const = 0;

  void write_durably(File file, Piece piece) {
    write(file, {&piece, 1});
    flush(file);
  }
};

}  // namespace pippin::fs
