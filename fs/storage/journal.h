#pragma once

#include <optional>
#include <vector>

#include <pippin/function_ref.h>

#include "fs/storage/disk.h"

namespace pippin::fs {

/// The metadata on disk: a checkpoint, and the records since that checkpoint. Two files are used in
/// turn, so that a new checkpoint is complete before the old one is discarded.
///
/// A file is a sequence of *frames*. Each starts at a multiple of 4 KiB, and is flushed before the
/// next is written. So only the last frame can be torn, and a bad frame that is followed by a good
/// one means corruption. Checksums are salted, so that frames left from an earlier use of the file
/// are invalid. Calls park.
class Journal {
 public:
  /// The largest body of a frame, which also limits the size of a record.
  static constexpr std::size_t kLongestFrame = 4 * kMiB;

  Journal(Disk& disk, std::uint64_t file_size) : disk_{disk}, file_size_{file_size} {}

  /// Calls `load` with the checkpoint, and then `replay` with each record. Throws `Errc::kCorrupt`,
  /// naming the file and the offset.
  void recover(FunctionRef<void(std::string_view)> load,
               FunctionRef<void(std::string_view)> replay);

  /// Whether either file has ever had a checkpoint.
  bool exists();

  /// Appends a record to the last of `frames`, or to a new frame if it does not fit. Never parks.
  static void add(std::vector<std::string>& frames, std::string_view record);
  void write(const std::vector<std::string>& frames);

  /// Switches to the other file, and starts it with this checkpoint.
  void write_checkpoint(std::string_view bytes);

  /// Appends an empty frame, so that damage to the last real frame is not mistaken for a torn
  /// write.
  void close() { write({std::string{}}); }

  std::uint64_t used_bytes() const { return end_; }

  /// The most space that a record of this size takes in the file.
  static std::uint64_t room_for(std::size_t record_size);

 private:
  enum class Kind : std::uint32_t { kStart = 1, kCheckpoint, kCheckpointEnd, kRecords };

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

  /// Returns false if the checkpoint in that file is incomplete.
  bool recover_side(unsigned side, Start start, FunctionRef<void(std::string_view)> load,
                    FunctionRef<void(std::string_view)> replay);

  Disk& disk_;
  std::uint64_t file_size_;
  unsigned side_ = 1;
  Start start_;
  std::uint64_t end_ = 0;
};

}  // namespace pippin::fs
