#pragma once

#include "fs/storage/record.h"

namespace pippin::fs {

struct SessionState {
  Credentials credentials;
  std::uint64_t position = 0;  ///< How far its log is published.
  std::uint64_t credit = 0;
  std::vector<InodeNumber> orphans{};
};

/// All of a state but its inodes.
struct SessionImage {
  SessionId id = 0;
  SessionState state;
  std::vector<BlockRun> reservation{};
};

/// A replica's file system, in memory, and who has what of it. It depends only on the records that
/// it is given, and does no I/O.
class State {
 public:
  /// Sessions have the other numbers.
  static constexpr SessionId kFree = 0;
  static constexpr SessionId kInUse = 1;

  explicit State(std::uint32_t blocks) : owners_(blocks) { owners_[0] = kInUse; }

  /// Validates a record, and applies it whole or not at all. Throws `Errc::kDenied`. Returns what
  /// the journal must have of it, if anything.
  std::string apply(const Record& record);

  // For recovery, in this order. The first two throw `Errc::kCorrupt`.
  void load(std::string_view checkpoint);
  void replay(std::string_view journal_record);
  void drop_orphans();

  /// Without sessions and leases.
  std::string checkpoint() const;

  /// Catches up with another replica.
  void replace(std::vector<InodeImage> changed, std::span<const InodeNumber> removed,
               std::vector<SessionImage> sessions);
  std::vector<SessionImage> session_images() const;

  const Inodes& inodes() const { return inodes_; }
  const std::map<SessionId, SessionState>& sessions() const { return sessions_; }

  /// Null if there is none.
  const Inode* find(InodeNumber number) const;

  /// Throws `Errc::kNotFound` if it has ended.
  const SessionState& session(SessionId id) const;

  /// Up to so many free blocks, from where the last ones were found.
  std::vector<BlockRun> find_free(std::uint32_t count);
  std::uint32_t free_blocks() const { return free_blocks_; }

  /// Of all inodes.
  std::uint64_t weight() const { return weight_; }

 private:
  class Change;

  void set_owner(std::uint32_t block, SessionId owner);
  void lend(SessionId session, const Want& want, std::uint64_t token);
  void dismiss(SessionId id);
  void recount();

  Inodes inodes_;
  std::map<SessionId, SessionState> sessions_;
  std::vector<SessionId> owners_;  // Of each block.
  std::uint32_t free_blocks_ = 0;
  std::uint32_t next_free_ = 0;
  std::uint64_t weight_ = 0;
};

}  // namespace pippin::fs
