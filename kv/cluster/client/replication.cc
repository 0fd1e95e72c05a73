#include "kv/cluster/client/replication.h"

#include <algorithm>

#include "kv/access/write_batch.h"
#include "sched/parallel_for.h"

namespace pippin::kv::cluster {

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

Replication::Replication(const Key& key, std::span<const ClientRef> replicas)
    : primary_client_{*replicas.front()},
      key_{key},
      primary_{primary_client_, key},
      followers_{follower_storage_.data(), replicas.size() - 1} {
  for (std::size_t i = 0; i < followers_.size(); ++i) followers_[i].emplace(*replicas[i + 1], key);
}

bool Replication::commit(Write& write, FollowerReservations& rooms, CommitTurn* turn) {
  const Part part = write.is_blind() ? Part::kHeader : Part::kWhole;
  look_at_all_at_once(part);
  if (primary_.has_slot() && (!primary_.word().has_value() || primary_.has_expired())) return false;

  WriteBatch batch{primary_client_.context(), write, nullptr};
  const WriteBatch::Plan plan = batch.apply(primary_.has_slot(), [&] {
    return part == Part::kWhole ? ValueView::of(primary_.record()) : ValueView{true};
  });
  if (plan.action != WriteBatch::Plan::Action::kSet) return false;
  const RecordContents contents{key_, plan.value, write.is_blind() && primary_.word().is_plain(),
                                plan.expiry};
  primary_.set_turn(turn);
  const bool has_committed = put_on_primary(contents, plan.reserve, rooms);
  primary_.set_turn(nullptr);
  if (has_committed && turn != nullptr) turn->pass();
  return has_committed;
}

bool Replication::swap(Expected expected, const Replacement& replacement,
                       FollowerReservations& rooms) {
  for (;;) {
    look_at_all_at_once(Part::kHeader);
    if (!primary_.is_replaceable(expected)) return false;
    if (put_on_primary(*replacement.contents, replacement.reserve, rooms)) return true;
    unpin();
    rooms.allocate();
    primary_.prepare_retry(replacement.reserve);
  }
}

bool Replication::mark_lock(Expected expected, LockState state) {
  for (;; primary_.prepare_retry()) {
    look_at_all_at_once(Part::kHeader);
    if (!primary_.is_replaceable(expected)) return false;
    if (primary_.mark_lock(state)) break;
    unpin();
  }
  // A follower that lacks the record needs a round that reads all of it.
  follows_commit_ = std::ranges::all_of(followers_, [&](const auto& follower) {
    return follower->is_live() && follower->version() == expected.version;
  });
  for (auto& follower : followers_) follower->last.reset();
  return true;
}

bool Replication::put_on_primary(const RecordContents& contents, Reserve reserve,
                                 FollowerReservations& rooms) {
  follows_commit_ = rooms.try_allocate(contents.size(), reserve) && primary_.put(contents);
  // Only the changes since a read that follows the commit prove anything: see `bring_up`.
  for (auto& follower : followers_) follower->last.reset();
  return follows_commit_;
}

void Replication::look_at_all_at_once(Part part) {
  parallel_for(primary_client_.scheduler(), followers_.size() + 1, [&](std::size_t copy) {
    copy == 0 ? primary_.read(part) : followers_[copy - 1]->look_again();
  });
}

void Replication::on_followers(FunctionRef<void(Follower&)> work) {
  parallel_for(primary_client_.scheduler(), followers_.size(),
               [&](std::size_t i) { work(*followers_[i]); });
}

void Replication::run(Reserve reserve, FollowerReservations* rooms) {
  for (std::size_t i = 0; rooms != nullptr && i < followers_.size(); ++i)
    followers_[i]->room = &rooms->on(i);
  for (bool is_done = false; !is_done;) {
    if (!follows_commit_) look_at_all();
    if (no_room_ && !primary_.is_live()) break;
    if (primary_.has_expired()) {
      primary_.put_tombstone();
    } else {
      is_done = primary_.is_live() ? spread() : clear_away();
    }
    follows_commit_ = false;
    unpin();
    prepare_retry(reserve);
  }
  if (no_room_) std::rethrow_exception(no_room_);
}

void Replication::run_while_erased() {
  const auto needs_memory = [](const auto& follower) { return follower->needs_memory(); };
  for (bool is_done = false; !is_done; prepare_retry(Reserve::kKeep)) {
    look_at_all();
    is_done = primary_.is_live() || clear_away();
    unpin();
    if (no_room_ || primary_.needs_memory() || std::ranges::any_of(followers_, needs_memory))
      return;
  }
}

void Replication::look_at_all() {
  on_followers([](Follower& follower) { follower.look_again(); });
  primary_.read(Part::kWhole);
}

void Replication::unpin() {
  primary_.unpin();
  for (auto& follower : followers_) follower->unpin();
}

void Replication::prepare_retry(Reserve reserve) {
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

bool Replication::spread() {
  const RecordView record = primary_.record();
  const RecordContents copy{.key = key_,
                            .value = record.value(),
                            .expiry = record.expiry(),
                            .kind = SlotWord::marks_of(primary_.lock_state()),
                            .version = primary_.version(),
                            .is_copy = true};
  bool all_are_done = true;
  bool all_have_it = true;
  on_followers([&](Follower& follower) {
    const bool has_it = bring_up(follower, copy);
    follower.is_done |= has_it;
    all_have_it &= has_it;
    all_are_done &= follower.is_done;
  });
  if (all_have_it && !followers_.empty()) primary_.mark_replicated();
  return all_are_done;
}

/// Copies the record to the follower. Returns whether the follower is sure to keep this record or
/// a later one.
bool Replication::bring_up(Follower& follower, const RecordContents& copy) {
  // An empty slot gives a CAS nothing to compare with: the key may have been inserted and erased
  // since the read (ABA). So insert a tombstone as a placeholder, which the next round replaces.
  if (!follower.has_slot()) {
    if (!follower.is_done) follower.put({.key = key_, .value = {}, .kind = SlotWord::kTombstone});
    return false;
  }
  const bool is_same = follower.is_live() && follower.version() == copy.version;
  if (is_same && primary_.is_replicated()) return true;
  if (is_same && primary_.word().is_lock_record())
    return follower.lock_state() >= primary_.lock_state() ||
           follower.mark_lock(primary_.lock_state());

  // For a value, an equal version alone proves nothing, since an aborted transaction restores an
  // old version. But if the follower's slot has changed since our first read, any client that
  // replaces the new word has also read the primary after that read, and so cannot install an older
  // state. One change is enough if the follower now has our record. If it has another, that change
  // may have come from a client that read the primary before us, and only a second one cannot.
  follower.is_done |= follower.is_live() && follower.changes >= (is_same ? 1 : 2);
  if (follower.is_done) return false;
  follower.client.note_use(key_, copy.size());
  Reservation* const room = follower.room;
  const bool has_room = room != nullptr && room->chunk() &&
                        room->chunk().size_class() == SizeClass::at_least(copy.size()) &&
                        (follows_commit_ || room->is_valid());
  return has_room ? follower.put_in(*room, copy) : follower.put(copy);
}

/// One round of removing an erased key from all copies. Returns whether the key is gone. A reader
/// takes an empty slot to mean that the key is absent, and does not replicate. So the primary's
/// slot is emptied last, and no follower's slot is emptied while another follower still has a
/// value.
bool Replication::clear_away() {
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
    all_are_empty &= follower->has_slot() ? follower->remove() : was_known || !primary_.has_slot();
  return all_are_empty && (!primary_.has_slot() || primary_.remove());
}

}  // namespace pippin::kv::cluster
