#pragma once

#include "fs/storage/journal.h"
#include "fs/storage/label.h"
#include "fs/storage/payload.h"
#include "fs/storage/state.h"
#include "runtime/staging/pipeline.h"

namespace pippin::fs {

/// Reads blocks, and returns an empty string for each block whose checksum does not match. Parks.
std::vector<std::string> read_blocks(Disk& disk, std::span<const FileBlock> blocks);

/// An open data directory. A record changes the in-memory state at once. The publishing pipeline
/// then writes and flushes the record's blocks, and only after that journals its entries. So the
/// disk always holds a prefix of the records. Calls park unless they say otherwise.
class Replica {
 public:
  using Ticket = std::uint64_t;

  /// How to format a new directory.
  struct Format {
    std::uint64_t size = 0;
    std::uint64_t file_system =
        0;  ///< 0 makes a new file system; otherwise an empty replica of the one with this ID.
  };

  /// Recovers the state from the disk, or formats a new disk. Throws `Errc::kCorrupt` for a damaged
  /// journal.
  Replica(Disk& disk, Format format, runtime::StageFigures& figures);

  /// Abandons the journal, so that the directory is formatted as a new replica when it is next
  /// opened. The data blocks stay on disk.
  static void discard(Disk& disk);

  const Label& label() const { return label_; }
  State& state() { return state_; }
  Disk& disk() { return disk_; }

  /// Whether the last process did not close the directory, so that its clients may still rely on
  /// their leases.
  bool has_crashed() const { return has_crashed_; }

  /// Applies the record, and queues it for the disk. Throws as `State::apply` does. Never parks.
  Ticket enter(const Record& record, std::shared_ptr<Payload> payload);

  /// Returns once the ticket's record, and all earlier records, are on disk.
  void await(Ticket ticket) { pipeline_.await(ticket); }
  void drain() { await(pipeline_.last()); }

  /// The error that has stopped the writes to disk, if any. Never parks.
  std::exception_ptr failure() const { return pipeline_.failure(); }

  /// Queues a rewrite of a damaged block. Returns false, and does nothing, if the file no longer
  /// has that block. Never parks.
  bool repair(const FileBlock& block, std::string_view bytes);

  /// A directory that stops being shared gets a new file system ID, so its former chain will refuse
  /// it.
  void mark_shared(bool is_shared);

  /// These set the fields of `Label`. Call `mark_chain_version` before entering any record of that
  /// chain version.
  void mark_chain_version(std::uint64_t chain_version);
  void mark_diverged();

  // For catching up. No record may be entered meanwhile.
  void mark_partial(bool is_partial);
  void write(Payload blocks);
  void save();

  void close();

 private:
  struct Item {
    std::shared_ptr<Payload> payload;
    std::string journal_record{};
    std::optional<std::string> checkpoint{};  ///< If set, it is written instead of the record.
  };

  /// Items that are made durable by the same flushes.
  struct Group {
    std::optional<std::string> checkpoint;
    std::vector<std::string> frames{};
    bool has_blocks = false;
  };

  void format_disk();
  void change_label(FunctionRef<void(Label&)> change);
  std::string checkpoint();
  void gather(Item& item);
  void commit();

  Disk& disk_;
  Label label_;
  State state_{label_.blocks};
  Journal journal_{disk_, label_.journal_size()};
  bool has_crashed_ = false;
  // An upper bound on the journal's end once the pipeline has drained.
  std::uint64_t journal_end_ = 0;
  std::uint64_t checkpoint_size_ = 0;
  std::vector<Group> groups_;
  runtime::Pipeline<Item> pipeline_;
};

}  // namespace pippin::fs
