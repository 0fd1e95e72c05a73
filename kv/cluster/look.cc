#include "kv/cluster/look.h"

namespace pippin::kv::cluster {

void Look::take(Part part) {
  pin_.emplace(client_.heap(),
               Heap::Pin::PastTheGate{});  // Its fiber may have one on another node.
  has_slot_ = client_.workplace().finder.find_as_is(key_, part, probe_, *pin_);
}

bool Look::can_change() {
  is_blocked_ = word().is_frozen();
  is_gated_ = client_.heap().is_gated();
  return !is_blocked_ && !is_gated_;
}

void Look::note_commit(SlotWord old, SlotWord next) {
  client_.heap().note_commit(client_.listing().number, old, next);
}

bool Look::put(const RecordContents& contents) {
  if (!can_change()) return false;
  if (!draft_.try_fill(contents)) {
    lacks_bytes_ = contents.size();
    return false;
  }
  const Workplace& place = client_.workplace();
  if (!has_slot_) {
    const Index::Link link = place.index.link(key_, draft_, probe_, failures_++);
    is_blocked_ = link == Index::Link::kBlocked;
    if (link == Index::Link::kLinked) note_commit({}, probe_.word);
    return link == Index::Link::kLinked;
  }
  const Sighting old = probe_.sighting();
  const SlotWord next = draft_.word(old.word.fingerprint());
  if (commit_draft(place.connection, old, draft_, next) != old.word) return false;
  note_commit(old.word, next);
  place.heap.retire(old.word.chunk());
  place.finder.follow(key_, {old.slot, next}, pin_.value());
  return true;
}

bool Look::bury() {
  if (!can_change()) return false;
  const Sighting old = probe_.sighting();
  if (commit_erasure(client_.connection(), client_.heap().root(), key_, old, old.word.buried()) !=
      old.word)
    return false;
  note_commit(old.word, {});
  return true;
}

// The change log cannot say that a record has got another mark, so a snapshot must start again.
bool Look::void_claim() {
  if (!can_change()) return false;
  const Root& root = client_.heap().root();
  const Sighting old = probe_.sighting();
  report_lost_changes(client_.connection(), root);
  if (commit_erasure(client_.connection(), root, key_, old, old.word.voided()) != old.word)
    return false;
  note_commit({}, {});
  return true;
}

bool Look::remove() {
  has_emptied_ = can_change() && client_.workplace().finder.remove(key_, probe_.sighting());
  return has_emptied_;
}

void Look::mark_settled() {
  const RecordHeader header = record().header();
  if (header.is_settled() || probe_.word.is_frozen()) return;
  rdma::compare_and_swap(client_.connection(), probe_.word.chunk().address(), header.first_word(),
                         header.settled_word());
}

void Look::do_chores(Reserve reserve) {
  const Workplace& place = client_.workplace();
  if (std::exchange(is_gated_, false)) place.heap.wait_at_gate();
  if (std::exchange(has_emptied_, false)) place.finder.tidy(key_);
  if (std::exchange(is_blocked_, false))
    way_maker_.make_way(place.index, place.heap, key_, failures_++);
  if (lacks_bytes_ != 0) draft_.reserve(std::exchange(lacks_bytes_, 0), reserve);
}

}  // namespace pippin::kv::cluster
