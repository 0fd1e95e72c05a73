#include "kv/txn/locker.h"

#include <mutex>

#include "kv/together.h"

namespace pippin::kv {

Locker::Locker(const Workplace& place, std::chrono::milliseconds patience)
    : place_{place},
      heap_{place.heap},
      patience_ms_{static_cast<std::uint32_t>(patience.count())},
      making_descriptor_{place.connection.scheduler()} {}

Locker::~Locker() {
  try {
    if (descriptor_) let_go();
  } catch (const Error&) {
    // Whoever meets an intent that is left will resolve it.
  }
}

/// It is visible before any intent points to it.
void Locker::make_descriptor() {
  const std::scoped_lock turn{making_descriptor_};
  for (Reservation room{heap_}; !descriptor_;) {
    room.allocate(SizeClass::holding(sizeof status_));
    const Heap::Pin pin{heap_};
    if (!room.is_valid()) continue;
    const std::uint64_t purges = heap_.purges();
    std::uint64_t proof = 0;
    rdma::Batch batch{place_.connection};
    batch.write(room.chunk().address(), bytes_of(status_));
    batch.read(room.chunk().address(), mutable_bytes_of(proof));
    batch.wait();
    purges_ = purges;
    descriptor_ = room.release();
  }
}

std::optional<std::uint32_t> Locker::hold(const Key& key, Finder::Manner manner,
                                          std::optional<std::uint64_t> expected, Seen* seen) {
  const auto number = static_cast<std::uint32_t>(held_.size());
  Held& held = held_.emplace_back(Held{key, {}, 0, {}, {}});
  Probe probe{place_.connection};
  Draft draft{place_.connection, heap_};
  WayMaker way_maker;
  if (!descriptor_) make_descriptor();
  for (unsigned failures = 0;; ++failures) {
    std::optional<Heap::Pin> pin{heap_};
    held.generation = heap_.generation();
    const Finder::Found found =
        place_.finder.find(key, seen != nullptr ? Part::kWhole : Part::kHeader, probe, pin, manner);
    const bool is_present = found == Finder::Found::kPresent;
    const std::uint64_t version = is_present ? probe.record.view().header().version() : kAbsent;
    if (found == Finder::Found::kHeld || version != expected.value_or(version) ||
        is_dispossessed()) {
      return std::nullopt;
    }
    if (seen != nullptr) {
      const Holding old = is_present ? Holding::of(probe.record.view()) : Holding{};
      *seen = {version, std::string{old.value}, old.expiry};
    }

    held.old = held.next = is_present ? probe.word : SlotWord{};
    const Intent intent{descriptor_, held.old, number, patience_ms_};
    const RecordContents contents{.key = key, .value = intent.as_value(), .is_intent = true};
    if (!draft.try_fill(contents)) {
      pin.reset();
      draft.reserve(contents.size());
      continue;
    }
    Index::Link link = Index::Link::kBlocked;
    if (!is_present) {
      link = place_.index.link(key, draft, probe, failures);
    } else if (!probe.word.is_frozen()) {
      const Sighting old = probe.sighting();
      probe.word = draft.word(old.word.fingerprint());
      const bool won = commit_draft(place_.connection, old, draft, probe.word) == old.word;
      link = won ? Index::Link::kLinked : Index::Link::kLost;
    }
    if (link == Index::Link::kLinked) {
      held.intent = probe.sighting();
      return number;
    }
    pin.reset();
    if (link == Index::Link::kBlocked) way_maker.make_way(place_.index, heap_, key, failures);
  }
}

bool Locker::commit(std::span<const Change> changes) {
  std::deque<Draft> drafts;
  for (const auto& [number, contents] : changes) {
    held_[number].next = {};
    if (!contents) continue;
    Draft& draft = drafts.emplace_back(place_.connection, heap_);
    while (!draft.try_fill(*contents)) draft.reserve(contents->size());
    held_[number].next = draft.word(0);
  }
  Reservation list{heap_};
  rdma::Buffer buffer{place_.connection.buffers()};
  const MutableBytes words = buffer.prepare(held_.size() * sizeof(SlotWord));
  std::ranges::transform(held_, words_in(words).begin(), &Held::next);
  // A run that changes nothing ends as if aborted, which proves that nobody else has aborted it.
  if (!changes.empty()) list.allocate(SizeClass::holding(words.size()));
  const SlotWord decision{changes.empty() ? Intent::kAborted : list.chunk().bits()};

  const Heap::Pin pin{heap_};
  if (is_dispossessed()) return false;
  rdma::Batch batch{place_.connection};
  for (Draft& draft : drafts) draft.write(batch);
  if (list.chunk()) batch.write(list.chunk().address(), words);
  const SlotWord found =
      kv::commit(batch, descriptor_.address(), SlotWord{Intent::kPending}, decision);
  const bool won = found.bits() == Intent::kPending;
  status_ = won ? decision.bits() : found.bits();
  if (!won) return false;
  for (Draft& draft : drafts) draft.release();
  list_ = list.release();
  return true;
}

bool Locker::swing_slots(std::vector<const Held*>& emptied) {
  const Heap::Pin pin{heap_};
  if (is_dispossessed()) return false;
  if (status_ == Intent::kPending)
    status_ = set_once(place_.connection, descriptor_.address(), Intent::kAborted);

  const std::uint64_t generation = heap_.generation();
  const auto word_for = [this](const Held& held) {
    return place_.finder.resolved(held.intent.word, list_ ? held.next : held.old);
  };
  std::vector<std::uint64_t> found(held_.size());
  rdma::Batch batch{place_.connection};
  for (std::size_t i = 0; i < held_.size(); ++i) {
    const auto [slot, word] = held_[i].intent;
    if (!slot || held_[i].generation != generation) continue;
    batch.compare_and_swap(slot, word.bits(), word_for(held_[i]).bits(), found[i]);
  }
  batch.wait();

  bool are_gone = true;
  for (std::size_t i = 0; i < held_.size(); ++i) {
    const Held& held = held_[i];
    if (!held.intent.slot) continue;
    const SlotWord word = word_for(held);
    if (SlotWord{found[i]} != held.intent.word) {
      // Another has resolved it, unless it may have moved.
      are_gone &= held.generation == generation && !SlotWord{found[i]}.is_frozen() &&
                  !SlotWord{found[i]}.is_inner();
      continue;
    }
    if (held.old.chunk() && held.old.chunk() != word.chunk()) heap_.retire(held.old.chunk());
    place_.finder.remember(held.key, {held.intent.slot, word}, pin, generation);
    if (!word.chunk()) emptied.push_back(&held);
  }
  return are_gone;
}

void Locker::let_go() {
  std::vector<const Held*> emptied;
  if (!swing_slots(emptied)) {
    const auto manner =
        status_ == Intent::kPending ? Finder::Manner::kAbort : Finder::Manner::kGiveWay;
    do_together(place_.connection.scheduler(), held_.size(), [&](std::size_t i) {
      if (!held_[i].intent.slot) return;
      Probe probe{place_.connection};
      std::optional<Heap::Pin> pin{heap_};
      place_.finder.find(held_[i].key, Part::kKey, probe, pin, manner);
    });
  }
  for (const Held* const held : emptied) place_.finder.tidy(held->key);

  const Heap::Pin pin{heap_};
  const auto dispose_of = [this](Chunk chunk) {
    if (chunk) is_dispossessed() ? heap_.abandon(chunk) : heap_.retire(chunk);
  };
  for (const Held& held : held_) dispose_of(held.intent.word.chunk());
  dispose_of(list_);
  dispose_of(descriptor_);
}

}  // namespace pippin::kv
