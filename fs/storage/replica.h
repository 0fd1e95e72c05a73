#pragma once

#include "fs/storage/journal.h"
#include "fs/storage/label.h"
#include "fs/storage/payload.h"
#include "fs/storage/state.h"
#include "runtime/staging/pipeline.h"

namespace pippin::fs {

/// An empty string for each block that the disk does not have. Parks.
std::vector<std::string> read_blocks(Disk& disk, std::span<const FileBlock> blocks);

/// One data directory at work. A record changes the state at once; the publishing pipeline then
/// writes its blocks, flushes them, and only after that its entries. So the disk always has a
/// prefix of the records. Calls park unless they say otherwise.
class Replica {
 public:
  using Ticket = std::uint64_t;

  /// What a new directory becomes.
  struct Format {
    std::uint64_t size = 0;
    std::uint64_t file_system =
        0;  ///< With 0 it is a new one; else a replica of this, yet to be filled.
  };

  /// Recovers what the disk has, or formats it. Throws `Errc::kCorrupt` for a damaged journal.
  Replica(Disk& disk, Format format, runtime::StageFigures& figures);

  /// Gives up the journal, so that the directory is taken for a new replica. Its blocks stay.
  static void discard(Disk& disk);

  const Label& label() const { return label_; }
  State& state() { return state_; }
  Disk& disk() { return disk_; }

  /// Whether clients of an earlier run may still believe in their leases.
  bool has_crashed() const { return has_crashed_; }

  /// Throws as `State::apply`. Never parks.
  Ticket enter(const Record& record, std::shared_ptr<Payload> payload);

  /// Returns once the disk has that record, and all before it.
  void await(Ticket ticket) { pipeline_.await(ticket); }
  void drain() { await(pipeline_.last()); }

  /// What has stopped the disk, if anything. Never parks.
  std::exception_ptr failure() const { return pipeline_.failure(); }

  /// Returns false, and does nothing, unless the file has that block now. Never parks.
  bool repair(const FileBlock& block, std::string_view bytes);

  /// One that ceases to be becomes another file system, which its chain will refuse.
  void mark_shared(bool is_shared);

  /// As `Label` has them. Call the first before it takes any record of that epoch.
  void mark_chain_version(std::uint64_t chain_version);
  void mark_diverged();

  // For catching up, during which it takes no record.
  void mark_partial(bool is_partial);
  void write(Payload blocks);
  void save();

  void close();

 private:
  struct Item {
    std::shared_ptr<Payload> payload;
    std::string journal_record{};
    std::optional<std::string> checkpoint{};  ///< It takes the place of the record.
  };

  /// What is written with the same flushes.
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
  std::uint64_t journal_end_ = 0;  // At most, once the pipeline is through.
  std::uint64_t checkpoint_size_ = 0;
  std::vector<Group> groups_;
  runtime::Pipeline<Item> pipeline_;
};

}  // namespace pippin::fs
