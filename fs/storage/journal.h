#pragma once

#include <optional>
#include <vector>

#include <pippin/function_ref.h>

#include "fs/storage/disk.h"

namespace pippin::fs {

/// The metadata on disk: a checkpoint, and the records since. Two files take turns, so that a new
/// checkpoint is whole before the old one goes.
///
/// A file is a row of *frames*, each at a multiple of 4 KiB, and each flushed before the next is
/// written. So only the last can be torn, and a bad one with a good one behind it is damage. Their
/// sums are salted, so that what an earlier use of the file has left does not count. Calls park.
class Journal {
 public:
  /// The most of one record.
  static constexpr std::size_t kLongestFrame = 4 * kMiB;

  Journal(Disk& disk, std::uint64_t file_size) : disk_{disk}, file_size_{file_size} {}

  /// Shows the checkpoint, and then each record. Throws `Errc::kCorrupt`, naming the place.
  void recover(FunctionRef<void(std::string_view)> load,
               FunctionRef<void(std::string_view)> replay);

  /// Whether either file has ever had a checkpoint.
  bool exists();

  /// Adds a record to the last of `frames`, or to a new one. Never parks.
  static void add(std::vector<std::string>& frames, std::string_view record);
  void write(const std::vector<std::string>& frames);

  /// Starts the other file.
  void write_checkpoint(std::string_view bytes);

  /// Proves that the last frame is whole, so that damage to it will not pass for a crash.
  void close() { write({std::string{}}); }

  std::uint64_t used_bytes() const { return end_; }

  /// The most that a record takes.
  static std::uint64_t room_for(std::size_t record_size);

 private:
  enum class Kind : std::uint32_t { kStart = 1, kCheckpoint, kVersionedFormat, kRecords };

  struct Frame {
    std::uint64_t sum;
    Kind kind;
    std::uint32_t size;
  };

  /// The body of a file's first frame.
  struct Start {
    std::uint64_t generation = 0;
    std::uint64_t salt = 0;
  };

  Disk::File file() const;
  std::optional<Kind> read_frame(std::uint64_t offset, std::string& body);
  std::optional<Start> read_start(unsigned side);
  bool has_frame_behind(std::uint64_t offset);
  void write_frame(Kind kind, std::string_view body);
  [[noreturn]] void report_damage(std::uint64_t offset) const;

  /// Returns false if its checkpoint was cut short.
  bool recover_side(unsigned side, Start start, FunctionRef<void(std::string_view)> load,
                    FunctionRef<void(std::string_view)> replay);

  Disk& disk_;
  std::uint64_t file_size_;
  unsigned side_ = 1;
  Start start_;
  std::uint64_t end_ = 0;
};

}  // namespace pippin::fs
