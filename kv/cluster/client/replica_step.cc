#include "kv/cluster/client/replica_step.h"

#include "base/scope_guard.h"
#include "kv/access/removal.h"

namespace pippin::kv::cluster {

void ReplicaStep::read(Part part) {
  // Waiting at this node's gate while holding a pin on another node could deadlock with a snapshot
  // of both nodes.
  const Pin& pin = pin_.emplace(context_.heap.reclaimer(), Pin::PastTheGate{});
  generation_ = context_.heap.reclaimer().generation();
  has_slot_ = locate(context_, key_, part, probe_, pin);
}

bool ReplicaStep::may_change() {
  if (word().is_frozen()) block();
  is_gated_ = context_.heap.reclaimer().is_gated();
  return !word().is_frozen() && !is_gated_;
}

bool ReplicaStep::put(const RecordContents& contents) {
  if (!may_change() || !draft(contents) || commit() != Result::kCommitted) return false;
  has_slot_ = true;
  probe_.record.assume(draft_.record());
  return true;
}

// A collection that has begun meanwhile waits for this step's pin before it marks the chunks in
// use.
bool ReplicaStep::put_in(Reservation& room, const RecordContents& contents) {
  Reservation& own = draft_.room();
  own.take_from(room);
  if (own.is_valid()) return put(contents);
  own.renew();
  const ScopeGuard abandon_unless_published{[&own] { own.abandon(); }};
  return put(contents);
}

bool ReplicaStep::put_tombstone() { return may_change() && erase() == Result::kCommitted; }

bool ReplicaStep::mark_lock(LockState state) {
  if (!may_change()) return false;
  const SlotSnapshot old = probe_.snapshot();
  const SlotWord next = old.word.as_lock(state);
  rdma::Batch batch{context_.connection};
  const bool has_won = state == LockState::kErased
                           ? commit_erasure(next) == Result::kCommitted
                           : kv::commit(batch, old.slot, old.word, next) == old.word;
  if (!has_won) return false;
  probe_.word = next;
  context_.heap.reclaimer().note_commit(context_.store.number, old.word, {});
  context_.addresses.remember(key_, probe_.snapshot(), version(), generation_);
  return true;
}

bool ReplicaStep::remove() {
  has_emptied_ = may_change() && remove_record(context_, key_, probe_.snapshot());
  return has_emptied_;
}

void ReplicaStep::mark_replicated() {
  const RecordHeader header = record().header();
  if (header.is_replicated() || probe_.word.is_frozen() || lock_state() > LockState::kPending)
    return;
  context_.heap.reclaimer().swap_later(
      {probe_.word.chunk().address(), header.first_word(), header.replicated_word()});
}

void ReplicaStep::prepare_retry(Reserve reserve) {
  unpin();
  if (std::exchange(is_gated_, false)) context_.heap.reclaimer().wait_at_gate();
  if (std::exchange(has_emptied_, false)) shrink_index(context_, key_);
  WriteStep::prepare_retry(reserve);
}

}  // namespace pippin::kv::cluster
