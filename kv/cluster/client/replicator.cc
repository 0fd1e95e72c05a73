#include "kv/cluster/client/replicator.h"

#include "base/scope_guard.h"
#include "kv/cluster/client/replica_step.h"
#include "kv/format/cluster_map.h"

namespace pippin::kv::cluster {
namespace {

/// One replication of a key, in as many rounds as it takes.
class Replication {
 public:
  Replication(const Key& key, std::span<const ClientRef> replicas)
      : key_{key},
        primary_{*replicas.front(), key},
        followers_{follower_storage_.data(), replicas.size() - 1} {
    for (std::size_t i = 0; i < followers_.size(); ++i)
      followers_[i].emplace(*replicas[i + 1], key);
  }

  void run(Reserve reserve, FollowerReservations* rooms) {
    for (std::size_t i = 0; rooms != nullptr && i < followers_.size(); ++i)
      followers_[i]->room = &rooms->on(i);
    for (bool is_done = false; !is_done;) {
      look_at_all();
      if (no_room_ && !primary_.is_live()) break;
      if (primary_.has_expired()) {
        primary_.put_tombstone();
      } else {
        is_done = primary_.is_live() ? spread() : clear_away();
      }
      unpin();
      prepare_retry(reserve);
    }
    if (no_room_) std::rethrow_exception(no_room_);
  }

  void run_while_erased() {
    const auto needs_memory = [](const auto& follower) { return follower->needs_memory(); };
    for (bool is_done = false; !is_done; prepare_retry(Reserve::kKeep)) {
      look_at_all();
      is_done = primary_.is_live() || clear_away();
      unpin();
      if (no_room_ || primary_.needs_memory() || std::ranges::any_of(followers_, needs_memory))
        return;
    }
  }

 private:
  struct Follower : ReplicaStep {
    Follower(Client& replica, const Key& key) : ReplicaStep{replica, key}, client{replica} {}

    void look_again() {
      read(Part::kHeader);
      const std::pair now{version(), is_live()};
      if (std::exchange(last, now).value_or(now) != now) ++changes;
    }

    Client& client;
    Reservation* room = nullptr;
    std::optional<std::pair<std::uint64_t, bool>> last;
    unsigned changes = 0;
    bool is_done = false;
  };

  void look_at_all() {
    for (auto& follower : followers_) follower->look_again();
    primary_.read(Part::kWhole);
  }

  void unpin() {
    primary_.unpin();
    for (auto& follower : followers_) follower->unpin();
  }

  void prepare_retry(Reserve reserve) {
    primary_.prepare_retry(reserve);
    // A follower that is full must not stop the other followers from getting the record.
    for (auto& follower : followers_) {
      try {
        follower->prepare_retry(reserve);
      } catch (const NoRoom&) {
        follower->is_done = true;
        no_room_ = std::current_exception();
      }
    }
  }

  bool spread() {
    const RecordView record = primary_.record();
    const RecordContents copy{
        .key = key_,
        .value = record.value(),
        .expiry = record.expiry(),
        .kind = primary_.word().is_lock_record() ? primary_.word().marks() : SlotWord::kPlain,
        .version = primary_.version(),
        .is_copy = true};
    bool all_are_done = true;
    bool all_have_it = true;
    for (auto& follower : followers_) {
      const bool has_it = bring_up(*follower, copy);
      follower->is_done |= has_it;
      all_have_it &= has_it;
      all_are_done &= follower->is_done;
    }
    if (all_have_it && !followers_.empty()) primary_.mark_replicated();
    return all_are_done;
  }

  /// Copies the record to the follower. Returns whether the follower is sure to keep this record or
  /// a later one.
  bool bring_up(Follower& follower, const RecordContents& copy) {
    // An empty slot gives a CAS nothing to compare with: the key may have been inserted and erased
    // since the read (ABA). So insert a tombstone as a placeholder, which the next round replaces.
    if (!follower.has_slot()) {
      if (!follower.is_done) follower.put({.key = key_, .value = {}, .kind = SlotWord::kTombstone});
      return false;
    }
    const bool is_same = follower.is_live() && follower.version() == copy.version;
    if (is_same && primary_.is_replicated()) return true;
    if (is_same && primary_.word().is_void_lock())
      return follower.word().is_void_lock() || follower.void_lock();

    // An equal version alone proves nothing, since an aborted transaction restores an old version.
    // But if the follower's slot has changed since our first read, any client that replaces the new
    // word has also read the primary after that read, and so cannot install an older state.
    // One change is enough if the follower now has our record. If it has another, that change may
    // have come from a client that read the primary before us, and only a second one cannot.
    follower.is_done |= follower.is_live() && follower.changes >= (is_same ? 1 : 2);
    if (follower.is_done) return false;
    follower.client.note_use(key_, copy.size());
    if (follower.room != nullptr && follower.room->holds(SizeClass::at_least(copy.size())))
      follower.take_room_from(*follower.room);
    return follower.put(copy);
  }

  /// One round of removing an erased key from all copies. Returns whether the key is gone. A reader
  /// takes an empty slot to mean that the key is absent, and does not replicate. So the primary's
  /// slot is emptied last, and no follower's slot is emptied while another follower still has a
  /// value.
  bool clear_away() {
    const auto is_live = [](const auto& follower) { return follower->is_live(); };
    if (followers_.size() > 1 && std::ranges::any_of(followers_, is_live)) {
      for (auto& follower : followers_) {
        if (follower->is_live()) follower->put_tombstone();
      }
      return false;
    }
    // An empty follower counts only if it was read after the primary got this tombstone. Followers
    // are read first, so the tombstone must be known from the previous round.
    const bool was_known =
        std::exchange(tombstone_version_, primary_.version()) == primary_.version();
    bool all_are_empty = true;
    for (auto& follower : followers_)
      all_are_empty &=
          follower->has_slot() ? follower->remove() : was_known || !primary_.has_slot();
    return all_are_empty && (!primary_.has_slot() || primary_.remove());
  }

  const Key& key_;
  ReplicaStep primary_;
  std::array<std::optional<Follower>, 2 * kMostCopies - 1> follower_storage_;
  std::span<std::optional<Follower>> followers_;
  std::uint64_t tombstone_version_ = kAbsent;
  std::exception_ptr no_room_;
};

}  // namespace

bool FollowerReservations::try_allocate(std::size_t size, Reserve reserve) {
  const auto has_room = [size](std::optional<Reservation>& room) {
    return !room || room->try_allocate(SizeClass::at_least(size));
  };
  lacks_bytes_ = std::ranges::all_of(rooms_, has_room) ? 0 : size;
  reserve_ = reserve;
  return !is_lacking();
}

void FollowerReservations::allocate() {
  for (std::size_t i = 0; i < followers_.size() && is_lacking(); ++i)
    on(i).allocate(SizeClass::at_least(lacks_bytes_), reserve_);
  lacks_bytes_ = 0;
}

void Replicator::clear_away(const Key& key, std::span<const ClientRef> replicas) {
  Replication{key, replicas}.run_while_erased();
}

Replicator::Replicator(sched::Scheduler& scheduler) {
  constexpr std::size_t kEntries = 256;
  for (std::size_t i = 0; i < kEntries; ++i) entries_.emplace_back(scheduler);
}

void Replicator::replicate(const Key& key, std::span<const ClientRef> replicas, Reserve reserve,
                           FollowerReservations* rooms) {
  const auto run = [&] {
    ++made_;
    Replication{key, replicas}.run(reserve, rooms);
  };
  ++asked_;
  KeyEntry& entry = entries_[(key.hash >> 16) % entries_.size()];
  if (entry.users != 0 && entry.key != key.text) return run();
  if (entry.users++ == 0) entry.key = key.text;
  const ScopeGuard leave{[&entry] { --entry.users; }};

  // A replication that is already running may have read the primary before this caller's write, so
  // wait for a replication that begins later.
  for (const std::uint64_t needed = entry.begun + 1; entry.done < needed;) {
    if (entry.is_busy) {
      entry.waiting.wait();
      continue;
    }
    const ScopeGuard hand_over{[&entry] {
      entry.is_busy = false;
      entry.waiting.wake_all();
    }};
    entry.is_busy = true;
    ++entry.begun;
    run();
    entry.done = entry.begun;
  }
}

void Replicator::report(runtime::Metrics& metrics) const {
  metrics.counter({"pippin_cluster_settlings_total", "Times that a key was copied to followers."},
                  made_);
  metrics.counter({"pippin_cluster_settlings_shared_total",
                   "Replications of a key that another fiber's replication covered."},
                  asked_ - std::min(made_, asked_));
}

}  // namespace pippin::kv::cluster
