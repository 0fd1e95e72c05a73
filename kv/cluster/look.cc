#include "kv/cluster/look.h"

namespace pippin::kv::cluster {

void Look::take(Part part) {
  pin_.emplace(client_.heap());
  has_slot_ = client_.workplace().finder.find_as_is(key_, part, probe_, *pin_);
}

bool Look::can_change() {
  is_blocked_ = word().is_frozen();
  return !is_blocked_;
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
    return link == Index::Link::kLinked;
  }
  const Sighting old = probe_.sighting();
  const SlotWord next = draft_.word(old.word.fingerprint());
  if (commit_draft(place.connection, old, draft_, next) != old.word) return false;
  place.heap.retire(old.word.chunk());
  place.finder.follow(key_, {old.slot, next}, pin_.value());
  return true;
}

bool Look::bury() {
  if (!can_change()) return false;
  rdma::Batch batch{client_.connection()};
  return commit(batch, probe_.slot, probe_.word, probe_.word.buried()) == probe_.word;
}

bool Look::remove() {
  has_emptied_ = can_change() && client_.workplace().finder.remove(probe_.sighting());
  return has_emptied_;
}

void Look::mark_settled() {
  const RecordHeader header = record().header();
  if (header.is_settled() || probe_.word.is_frozen()) return;
  rdma::compare_and_swap(client_.connection(), probe_.word.chunk().address(), header.first_word(),
                         header.settled_word());
}

void Look::do_chores() {
  const Workplace& place = client_.workplace();
  if (std::exchange(has_emptied_, false)) place.finder.tidy(key_);
  if (std::exchange(is_blocked_, false))
    way_maker_.make_way(place.index, place.heap, key_, failures_++);
  if (lacks_bytes_ != 0) draft_.reserve(std::exchange(lacks_bytes_, 0));
}

}  // namespace pippin::kv::cluster
