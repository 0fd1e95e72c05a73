#include "kv/txn/intent_locker.h"

#include <mutex>

#include "kv/index/writing.h"
#include "kv/together.h"

namespace pippin::kv {

IntentLocker::IntentLocker(Client& client, std::chrono::milliseconds patience)
    : client_{&client},
      place_{client.workplace()},
      heap_{client.heap()},
      patience_ms_{static_cast<std::uint32_t>(patience.count())},
      making_descriptor_{client.scheduler()} {}

IntentLocker::~IntentLocker() {
  try {
    if (descriptor_) let_go();
  } catch (const Error&) {
    // Whoever meets an intent that is left will resolve it.
  }
  // The last turn ends first: its queue may be waiting for a transaction that needs an earlier one.
  while (!turns_.empty()) turns_.pop_back();
  client_->note_expiry(any_expiry_);
}

void IntentLocker::take_turns(std::span<const std::string_view> texts) {
  std::vector<Key> keys;
  for (const std::string_view text : texts) keys.push_back(client_->key_of(text));
  std::ranges::sort(keys, {}, &Key::hash);
  const Key* held = nullptr;
  for (const Key& key : keys) {
    if (std::unique_ptr<Turn> turn = client_->policy().take_turn(key, held)) {
      turns_.push_back(std::move(turn));
      held = &key;
    }
  }
}

std::optional<Locker::Seen> IntentLocker::look(std::string_view text, Part part, Manner manner) {
  const Key key = client_->key_of(text);
  if (part == Part::kWhole) client_->note_use(key, 0);
  Probe probe{place_.connection};
  std::optional<Heap::Pin> pin{heap_};
  const Finder::Found found = place_.finder.find(key, part, probe, pin, manner);
  if (found == Finder::Found::kHeld) return std::nullopt;
  if (found == Finder::Found::kAbsent) return Seen{};
  const RecordView record = probe.record.view();
  return Seen{record.header().version(), std::string{part == Part::kWhole ? record.value() : ""},
              record.expiry()};
}

/// It is visible before any intent points to it.
void IntentLocker::make_descriptor() {
  const std::scoped_lock turn{making_descriptor_};
  for (Reservation room{heap_}; !descriptor_;) {
    room.allocate(SizeClass::holding(sizeof status_), reserve);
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

std::optional<std::uint32_t> IntentLocker::hold(std::string_view text, Manner manner,
                                                std::optional<std::uint64_t> expected, Seen* seen) {
  const Key key = client_->key_of(text);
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

    if (is_present && probe.word.expires()) any_expiry_ = probe.record.view().expiry();
    held.old = held.next = is_present ? probe.word : SlotWord{};
    const Intent intent{descriptor_, held.old, number, patience_ms_};
    const RecordContents contents{
        .key = key, .value = intent.as_value(), .kind = SlotWord::kIntent};
    if (!draft.try_fill(contents)) {
      pin.reset();
      draft.reserve(contents.size(), reserve);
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

bool IntentLocker::commit(std::span<const Change> changes) {
  std::deque<Draft> drafts;
  for (const auto& [number, value, expiry] : changes) {
    held_[number].next = {};
    if (!value) continue;
    const RecordContents contents{.key = held_[number].key, .value = *value, .expiry = expiry};
    client_->note_use(contents.key, contents.size());
    client_->note_expiry(any_expiry_ = std::max(any_expiry_, expiry));
    Draft& draft = drafts.emplace_back(place_.connection, heap_);
    while (!draft.try_fill(contents)) draft.reserve(contents.size());
    held_[number].next = draft.word(0);
  }
  Reservation list{heap_};
  rdma::Buffer buffer{place_.connection.buffers()};
  const MutableBytes words = buffer.prepare(held_.size() * sizeof(SlotWord));
  std::ranges::transform(held_, words_in(words).begin(), &Held::next);
  // A run that changes nothing ends as if aborted, which proves that nobody else has aborted it.
  if (!changes.empty()) list.allocate(SizeClass::holding(words.size()), reserve);
  const SlotWord decision{changes.empty() ? Intent::kAborted : list.chunk().bits()};

  const Heap::Pin pin{heap_};
  if (is_dispossessed()) return false;
  std::deque<ErasureStamp> stamps;
  rdma::Batch batch{place_.connection};
  for (const Held& held : held_) {
    if (held.old.chunk() && !held.next.chunk())
      stamps.emplace_back().write(batch, place_.connection, heap_.root(), held.key.hash);
  }
  for (Draft& draft : drafts) draft.write(batch);
  if (list.chunk()) batch.write(list.chunk().address(), words);
  const SlotWord found =
      kv::commit(batch, descriptor_.address(), SlotWord{Intent::kPending}, decision);
  const bool won = found.bits() == Intent::kPending;
  status_ = won ? decision.bits() : found.bits();
  if (!won) return false;
  for (const Change& change : changes)
    heap_.note_commit(place_.store, held_[change.number].old, held_[change.number].next);
  for (Draft& draft : drafts) draft.release();
  list_ = list.release();
  return true;
}

bool IntentLocker::swing_slots(std::vector<const Held*>& emptied) {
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

void IntentLocker::let_go() {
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
