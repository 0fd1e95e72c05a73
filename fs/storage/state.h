#pragma once

#include "fs/storage/record.h"

namespace pippin::fs {

struct SessionState {
  Credentials credentials;
  std::uint64_t position = 0;  ///< How far the session's log is published.
  std::uint64_t credit = 0;
  std::vector<InodeNumber> orphans{};
};

/// A session as it is sent to a replica that catches up. Sessions and inodes are all of a `State`.
struct SessionImage {
  SessionId id = 0;
  SessionState state;
  std::vector<BlockRun> reservation{};
};

/// A replica's file system in memory, with the sessions and the leases and blocks that they hold.
/// It depends only on the records that it is given, and does no I/O.
class State {
 public:
  /// The owners of blocks that no session has reserved. Session IDs are all the other numbers.
  static constexpr SessionId kFree = 0;
  static constexpr SessionId kInUse = 1;

  explicit State(std::uint32_t blocks) : owners_(blocks) { owners_[0] = kInUse; }

  /// Validates a record, and applies it entirely or not at all. Throws `Errc::kDenied`. Returns the
  /// encoded `JournalRecord`, or an empty string if nothing needs to be journaled.
  std::string apply(const Record& record);

  // For recovery, in this order. The first two throw `Errc::kCorrupt`.
  void load(std::string_view checkpoint);
  void replay(std::string_view journal_record);
  void drop_orphans();

  /// Serializes the inodes, without sessions and leases.
  std::string checkpoint() const;

  /// Installs the inodes and sessions that were fetched to catch up with another replica.
  void replace(std::vector<InodeImage> changed, std::span<const InodeNumber> removed,
               std::vector<SessionImage> sessions);
  std::vector<SessionImage> session_images() const;

  const Inodes& inodes() const { return inodes_; }
  const std::map<SessionId, SessionState>& sessions() const { return sessions_; }

  /// Null if there is none.
  const Inode* find(InodeNumber number) const;

  /// Throws `Errc::kNotFound` if the session has ended.
  const SessionState& session(SessionId id) const;

  /// Finds up to `count` free blocks, starting where the previous search ended.
  std::vector<BlockRun> find_free(std::uint32_t count);
  std::uint32_t free_blocks() const { return free_blocks_; }

  /// The total weight of all inodes.
  std::uint64_t weight() const { return weight_; }

 private:
  class Change;

  void set_owner(std::uint32_t block, SessionId owner);
  void lend(SessionId session, const Want& want, std::uint64_t token);
  void dismiss(SessionId id);
  void recount();

  Inodes inodes_;
  std::map<SessionId, SessionState> sessions_;
  std::vector<SessionId> owners_;  // Indexed by block number.
  std::uint32_t free_blocks_ = 0;
  std::uint32_t next_free_ = 0;
  std::uint64_t weight_ = 0;
};

}  // namespace pippin::fs
