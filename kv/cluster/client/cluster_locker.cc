#include "kv/cluster/client/cluster_locker.h"

#include <mutex>

#include "kv/cluster/client/lock_records.h"
#include "sched/parallel_for.h"

namespace pippin::kv::cluster {
namespace {

class ClusterLocker final : public Locker {
 public:
  ClusterLocker(Router& router, std::chrono::milliseconds timeout)
      : router_{router}, timeout_ms_{static_cast<std::uint32_t>(timeout.count())} {}

  ~ClusterLocker() override {
    const Shield shield;
    try {
      let_go();
    } catch (const Error&) {
      // Any client that finds a leftover lock record will release it.
    }
  }

  Seen look(std::string_view key, OnConflict on_conflict) override {
    return find_past_locks(router_, router_.key_of(key), on_conflict).value();
  }

  std::optional<Seen> look_back(std::string_view text, const StampEntry& entry) override {
    const Key key = router_.key_of(text);
    const ClientRef primary = primary_of(key);
    try {
      return primary ? read_replaced(primary->connection(), key, entry) : std::nullopt;
    } catch (const Error& error) {
      if (error.code() != Errc::kConnectionLost) throw;
      return std::nullopt;
    }
  }

  bool is_unchanged(std::string_view key, const Seen& seen) override {
    const auto now = find_past_locks(router_, router_.key_of(key), OnConflict::kGiveUp);
    return now && now->version == seen.version;
  }

  bool hold(std::string_view text, OnConflict on_conflict, const Seen* expected,
            Seen* seen) override {
    std::unique_lock turn{placing_primary_lock_};
    if (is_lost_) return false;
    const bool is_first = held_.empty();
    if (!is_first) turn.unlock();
    Held& held = held_.emplace_back(Held{router_.key_of(text)});
    if (is_first) losses_ = router_.routes().map().losses;
    is_lost_ |= is_first;  // Until the primary lock is known to be in place.
    if (!place_lock(held, on_conflict, expected, seen)) return false;
    if (is_first) is_lost_ = false;
    return true;
  }

  bool commit(std::optional<CommitStamps::Stamp> stamp) override {
    Held& primary_lock = held_.front();
    // A read-only attempt commits by releasing its primary lock, as an abort does. If that
    // succeeds, no other client has aborted the attempt.
    if (changes_.empty()) return release_unchanged(primary_lock);

    // Until transactions were announced, a partition could be rolled back with one of the locks.
    if (changes_.size() > 1 && router_.routes().announce_transactions() != losses_) return false;
    if (!is_prepared_ && !prepare(primary_lock)) return false;

    // On a full node the key may count as erased long before its lock record can be released.
    const Change* const own = Change::find(changes_, primary_lock.key.text);
    if (own != nullptr && !own->value) router_.stamp_erasure(primary_lock.key);

    std::vector<StampEntry> entries;
    std::optional<rdma::Batch> alongside;
    if (stamp) send_stamps(*stamp, entries, alongside);
    is_in_doubt_ = true;
    has_committed_ =
        router_.mark_lock(primary_lock.key, {primary_lock.version, LockState::kPending},
                          LockState::kCommitted, term_);
    is_in_doubt_ = false;
    return has_committed_;
  }

  // The stamps of all partitions are kept on the primary of the first.
  CommitStamps* stamps() override {
    if (!stamps_home_) stamps_home_ = router_.primary_of(0);
    return stamps_home_ ? &stamps_home_->commit_stamps() : nullptr;
  }

  void take_turns(std::span<const std::string_view> texts) override {
    for (const std::string_view text : texts) {
      const Key key = router_.key_of(text);
      const ClientRef primary = primary_of(key);
      if (!primary) continue;
      queue_homes_.push_back(primary);
      turns_.add(key, primary->policy(), primary->connection().membership().node_instance);
    }
    try {
      turns_.take();
    } catch (const Error& error) {
      // The attempt goes on without the turns on a member that was lost.
      if (error.code() != Errc::kConnectionLost) throw;
    }
  }

  void note_conflict(std::string_view text) override {
    const Key key = router_.key_of(text);
    if (const ClientRef primary = primary_of(key)) primary->policy().note_conflict(key);
  }

 private:
  struct Held {
    Key key;
    std::uint64_t version = kAbsent;  ///< Of the lock record, if it is or may be in place.
    std::string lock{};
    Chunk replaced{};  ///< Where the primary had the old record, if that is known.
  };

  ClientRef primary_of(const Key& key) {
    return router_.primary_of(router_.routes().map().partition_of(key));
  }

  /// Tries to put a lock record in place of the expected record. The owner chooses the version, so
  /// that it can recognize the lock record even if the outcome of the write is unknown.
  bool swap_in(Held& held, Expected expected, LockRecord lock) {
    if (&held == &held_.front()) {
      lock.changes.assign(changes_.begin(), changes_.end());
      is_prepared_ = !changes_.empty();
      term_ = router_.term_of(held.key);
    }
    held.lock = lock.to_bytes();
    held.version = router_.core().random().next() >> 11 | 1;
    const RecordContents contents{.key = held.key,
                                  .value = held.lock,
                                  .kind = SlotWord::marks_of(LockState::kPending),
                                  .version = held.version};
    const bool has_won = router_.swap(held.key, expected, {&contents, reserve});
    if (!has_won) held.version = kAbsent;
    return has_won;
  }

  /// Returns what `work` returns, or false if the outcome of its write is unknown. Only the commit
  /// changes a value, so after any other write the next attempt can simply start over.
  static bool unless_in_doubt(FunctionRef<bool()> work) {
    try {
      return work();
    } catch (const Error& error) {
      if (error.code() != Errc::kOutcomeUnknown) throw;
      return false;
    }
  }

  bool place_lock(Held& held, OnConflict on_conflict, const Seen* expected, Seen* seen) {
    const auto replace = [&](const Seen& old) {
      held.replaced = old.found.word.chunk();
      return swap_in(
          held, {old.version},
          {attempt_, timeout_ms_, held_.front().key.text, old.version, old.expiry, old.value});
    };
    return unless_in_doubt([&] {
      if (expected != nullptr && replace(*expected)) return true;
      for (;;) {
        std::optional<Seen> old = clear_locks(router_, held.key, on_conflict);
        if (!old || (expected != nullptr && old->version != expected->version)) return false;
        if (!replace(*old)) continue;
        if (seen != nullptr) *seen = std::move(*old);
        return true;
      }
    });
  }

  /// Adds the changes to a primary lock that was placed before they were known.
  bool prepare(Held& primary_lock) {
    const std::string placed = primary_lock.lock;
    is_in_doubt_ = true;
    return unless_in_doubt([&] {
      const bool has_won = swap_in(primary_lock, {primary_lock.version, LockState::kPending},
                                   LockRecord::in(placed));
      is_in_doubt_ = false;
      return has_won;
    });
  }

  /// Starts the WRITEs of the entries. `batch` waits for them when it is destroyed.
  void send_stamps(CommitStamps::Stamp stamp, std::vector<StampEntry>& entries,
                   std::optional<rdma::Batch>& batch) {
    for (const Held& held : held_) {
      const Change* const change = Change::find(changes_, held.key.text);
      if (change == nullptr || !change->value) continue;
      entries.emplace_back(held.key, version_after(held.version),
                           LockRecord::in(held.lock).old_version, held.replaced, stamp);
    }
    try {
      stamps_home_->commit_stamps().write(batch.emplace(stamps_home_->connection()), entries);
    } catch (const Error&) {
      // A reader that lacks an entry tries again.
    }
  }

  bool release_unchanged(Held& held) {
    return unless_in_doubt([&] {
      const bool was_held = release(router_, held.key, {held.version, LockState::kPending},
                                    LockRecord::in(held.lock), nullptr);
      if (was_held) held.version = kAbsent;
      return was_held;
    });
  }

  void let_go() {
    if (held_.empty() || held_.front().lock.empty()) return;
    if (is_in_doubt_) {
      for (const Held& held : held_) find_past_locks(router_, held.key, OnConflict::kAbort);
      return;
    }
    const auto release_one = [&](const Held& held, LockState state) {
      return held.version == kAbsent ||
             release(router_, held.key, {held.version, state}, LockRecord::in(held.lock),
                     has_committed_ ? Change::find(changes_, held.key.text) : nullptr);
    };
    parallel_for(router_.scheduler(), held_.size() - 1,
                 [&](std::size_t i) { release_one(held_[i + 1], LockState::kPending); });
    // A committed primary lock whose key another client has erased is left to whoever finds it.
    if (!release_one(held_.front(), has_committed_ ? LockState::kCommitted : LockState::kPending) &&
        !has_committed_)
      find_past_locks(router_, held_.front().key, OnConflict::kGiveUp);
  }

  Router& router_;
  std::uint32_t timeout_ms_;
  std::uint64_t attempt_ = router_.core().random().next();
  ClientRef stamps_home_;
  std::vector<ClientRef> queue_homes_;  // They must outlive the turns.
  Turns turns_{router_.turn_gate()};
  sched::LocalMutex placing_primary_lock_{router_.scheduler()};
  bool is_lost_ = false;
  bool is_prepared_ = false;  // The primary lock lists the changes.
  bool is_in_doubt_ = false;
  bool has_committed_ = false;
  std::uint32_t term_ = 0;    // Of the primary lock's partition, from before the lock was placed.
  std::uint64_t losses_ = 0;  // `Map::losses` when the first lock was placed.
  std::deque<Held> held_;     // The first is the primary lock.
};

}  // namespace

std::unique_ptr<Locker> open_cluster_locker(Router& router, std::chrono::milliseconds timeout) {
  return std::make_unique<ClusterLocker>(router, timeout);
}

}  // namespace pippin::kv::cluster
