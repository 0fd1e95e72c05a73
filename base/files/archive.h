#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "base/bytes.h"

// An archive is a file format in which any damage or truncation is detected: 8 bytes of magic and 8
// of version, then blocks. A block is its size, its XXH3 checksum, and its bytes. Each checksum is
// seeded with the previous checksum, so a missing or reordered block is noticed. An empty block
// marks the end. The calls block the thread.
namespace pippin {

struct ArchiveKind {
  std::string_view magic;
  std::uint64_t version;
  std::string_view name;  ///< For messages, such as "a dump".
};

inline constexpr std::size_t kLongestArchiveBlock = 128 * kMiB;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

/// Writes a temporary file, which replaces the file at `path` on `commit`. Only the file's owner
/// has access to it.
class ArchiveWriter {
 public:
  ArchiveWriter(std::string path, const ArchiveKind& kind);
  ArchiveWriter(const ArchiveWriter&) = delete;
  ArchiveWriter& operator=(const ArchiveWriter&) = delete;
  ~ArchiveWriter();

  /// An empty block is left out.
  void add(std::string_view block);

  /// Returns once the archive is durable at its path.
  void commit();

 private:
  void add_block(std::string_view block);
  void write(std::string_view bytes);
  void check(bool has_succeeded) const;

  std::string path_;
  std::string draft_path_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  std::uint64_t sum_ = 0;
};

class ArchiveReader {
 public:
  /// Throws `Errc::kInvalidArgument` for a file of another kind, and `kIncompatible` for a later
  /// version.
  ArchiveReader(std::string path, const ArchiveKind& kind);

  std::uint64_t version() const { return version_; }

  /// The next block, which lasts until the next call; empty at the end. Throws `Errc::kCorrupt`.
  std::string_view next();

  /// Throws `Errc::kCorrupt` for the current block. Call it if the checksum matched but the
  /// contents are invalid.
  [[noreturn]] void reject(std::string_view fault) const;

 private:
  bool read(MutableBytes into);

  std::string path_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  std::uint64_t sum_ = 0;
  std::uint64_t version_ = 0;
  std::uint64_t block_start_ = 0;
  std::string block_;
};

}  // namespace pippin
