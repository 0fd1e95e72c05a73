#include "kv/gc/snapshot.h"

#include <pippin/sched/fiber.h>

#include "base/fail.h"
#include "kv/format/intent.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kTriesPerDoubling = 3;
constexpr std::size_t kKeysPerRound = 4096;
constexpr std::uint64_t kBytesPerRound = 2 * kMiB;
// While other clients are busy, a snapshot rests between rounds, so that it takes only a small part
// of the node's time. A rest delays memory reclamation, so its length is capped.
constexpr int kRestPerWork = 9;
constexpr Duration kLongestRest = 20ms;
constexpr std::uint64_t kLogWord = sizeof(std::uint64_t);

}  // namespace

Snapshot::Aborted::Aborted()
    : Error{Errc::kUnavailable,
            "a snapshot was given up, because a client has died or has been slow to end an "
            "operation"} {}

void Snapshot::persist(FunctionRef<void(unsigned)> take) {
  for (unsigned failures = 0;; sleep_for(10ms * ++failures)) {
    try {
      return take(failures);
    } catch (const Aborted&) {
      if (failures == kTriesPerDoubling * (SnapshotWord::kMostDoublings + 1)) throw;
    }
  }
}

Snapshot::Snapshot(HeapClient& client, unsigned failures)
    : client_{client},
      connection_{client.connection()},
      heap_{client.heap()},
      marks_{Mapping::of_small_pages(connection_.membership().region_size / SizeClass::kUnit / 8 +
                                     1)} {
  take_turn(failures);
  try {
    await_grace(heap_.reclaimer().begin_grace());  // Let the last snapshot's log writes end.
    clear_log();
  } catch (...) {
    end();
    throw;
  }
}

void Snapshot::take_turn(unsigned failures) {
  constexpr Duration kLongestWait = 1h;
  const Time started = Clock::now();
  for (SnapshotWord seen;;) {
    const std::optional<std::string> owner =
        seen.owner() != rdma::ClientId{} ? find_client(connection_, seen.owner()) : std::nullopt;
    if (owner) {
      if (Clock::now() - started > kLongestWait)
        fail(Errc::kTimedOut, "{} has been taking a snapshot for over an hour; end it", *owner);
      heap_.reclaimer().await_grace_of_others(
          heap_.reclaimer().begin_grace());  // Gets a stalled owner cut off.
      sleep_for(10ms);
      seen = SnapshotWord{rdma::read_word(connection_, heap_.root().snapshot())};
      continue;
    }
    word_ = seen.followed_by(connection_.membership().client, failures / kTriesPerDoubling)
                .in(SnapshotWord::Phase::kPreparing);
    const SnapshotWord found{
        rdma::compare_and_swap(connection_, heap_.root().snapshot(), seen.bits(), word_.bits())};
    if (std::exchange(seen, found) == found) return;
  }
}

void Snapshot::clear_log() {
  const Root& root = heap_.root();
  const rdma::Extent ring = root.change_log();
  const std::uint64_t used =
      std::min(rdma::read_word(connection_, root.log_tail()) * kLogWord, ring.size);
  const std::uint64_t zero = 0;
  rdma::Buffer buffer{connection_.buffers()};
  const MutableBytes zeros = buffer.prepare(std::min(ring.size, 256 * kKiB));
  std::ranges::fill(zeros, std::byte{});
  rdma::Batch batch{connection_};
  for (std::uint64_t done = 0; done < used; done += zeros.size())
    batch.write(ring.start + done, zeros);
  batch.write(root.log_tail(), bytes_of(zero));
  batch.write(root.log_head(), bytes_of(zero));
  batch.wait_until_visible();
}

void Snapshot::enter(SnapshotWord::Phase phase) {
  const SnapshotWord next = word_.in(phase);
  if (rdma::compare_and_swap(connection_, heap_.root().snapshot(), word_.bits(), next.bits()) !=
      word_.bits())
    throw Aborted{};
  word_ = next;
}

void Snapshot::await_grace(std::uint64_t grace) {
  heap_.reclaimer().await_grace_of_others(grace);
  connection_.scheduler().check_may_park();
  if (rdma::read_word(connection_, heap_.root().snapshot()) != word_.bits()) throw Aborted{};
}

void Snapshot::end() noexcept {
  pins_.clear();
  try {
    const std::uint64_t free = word_.followed_by({}).bits();
    for (const SnapshotWord own : {word_, word_.in(SnapshotWord::Phase::kNone)})
      rdma::compare_and_swap(connection_, heap_.root().snapshot(), own.bits(), free);
  } catch (const Error&) {
    // The connection is lost. Other clients will find that the snapshot's owner is gone.
  }
}

void Snapshot::close_gate() {
  const sched::PriorityBoost priority_boost{connection_.scheduler()};
  enter(SnapshotWord::Phase::kGated);
  await_grace(heap_.reclaimer().begin_grace());
}

void Snapshot::open_gate() {
  const sched::PriorityBoost priority_boost{connection_.scheduler()};
  pins_.emplace_back(heap_.reclaimer(), Pin::PastTheGate{});
  moment_ = heap_.root().clock().now_ms();
  enter(SnapshotWord::Phase::kLogging);
}

// Works in rounds. A record that a round finds is output only after the next grace period, because
// only then does the log show whether the record was added after the moment. Its memory cannot be
// reused before it is output: the record stays in place until its removal is in the log, and from
// then on the pins of the last three rounds protect it.
void Snapshot::read(std::span<const CatalogEntry> stores, Sink& sink) {
  constexpr std::size_t kPinsKept = 3;
  constexpr int kMostSteps = 64;
  stores_ = stores;
  for (std::size_t i = 0; i < stores.size(); ++i)
    place_of_store_.at(stores[i].number - 1U) = static_cast<std::uint8_t>(i);
  std::deque<Entry> to_give;
  std::vector<Entry> removed;
  std::optional<Context> context;
  Position position;
  for (bool is_last = false; !is_last;) {
    if (pins_.size() == kPinsKept) pins_.pop_front();
    pins_.emplace_back(heap_.reclaimer(), Pin::PastTheGate{});
    is_last = stores.empty() && to_give.empty();

    const Time began = Clock::now();
    std::vector<Entry> found;
    for (int steps = 0; !stores.empty() && to_give.size() <= 2 * kKeysPerRound &&
                        found.size() < kKeysPerRound && steps < kMostSteps;
         ++steps) {
      const CatalogEntry& store = stores.front();
      if (!context) context.emplace(connection_, heap_, client_.counters(), store);
      walk(*context->index, store, position, found);
      if (!position.is_over) continue;
      stores = stores.subspan(1);
      context.reset();
      position = {};
    }
    const std::uint64_t grace = heap_.reclaimer().begin_grace();
    if (sink.is_ready()) give(to_give, kKeysPerRound, kBytesPerRound, sink);
    if (heap_.reclaimer().are_others_busy())
      sleep_for(std::min(kRestPerWork * (Clock::now() - began), kLongestRest));
    await_grace(grace);

    std::deque<Entry> due{removed.begin(), removed.end()};
    removed.clear();
    take_log(removed);
    give(due, SIZE_MAX, UINT64_MAX, sink);
    to_give.insert(to_give.end(), found.begin(), found.end());
  }
  end();
}

void Snapshot::walk(Index& index, const CatalogEntry& store, Position& position,
                    std::vector<Entry>& found) {
  constexpr std::size_t kEnoughForAWholeTable = 17 * 1024;
  walked_.wanted = store.index->is_ordered ? kKeysPerRound / 2 : kEnoughForAWholeTable;
  walked_.slots.clear();
  index.walk(position, walked_);
  // Shuffle the keys of a hash table. Restored in the order of their buckets, they would overflow
  // some buckets while the new table is still mostly empty.
  for (std::size_t i = walked_.slots.size(); i > 1 && !store.index->is_ordered; --i)
    std::swap(walked_.slots[i - 1], walked_.slots[connection_.core().random().below(i)]);
  for (auto [slot, word] : walked_.slots) {
    word = word.thawed();
    if (word.is_intent()) {
      const Intent intent = Intent::read(connection_, word);
      const std::uint64_t status = rdma::read_word(connection_, intent.descriptor.address());
      word = status == Intent::kPending ? intent.old : intent.outcome(connection_, status);
    }
    if (word.chunk() && !word.is_tombstone())
      found.push_back(word.with_fingerprint(static_cast<std::uint8_t>(store.number - 1)));
  }
}

/// Consumes the log up to its current tail. Marks the records that were added, and appends the
/// records that were removed to `removed`.
void Snapshot::take_log(std::vector<Entry>& removed) {
  const Root& root = heap_.root();
  const rdma::Extent ring = root.change_log();
  const std::uint64_t size = ring.size / kLogWord;
  rdma::Buffer buffer{connection_.buffers()};
  for (const std::uint64_t tail = rdma::read_word(connection_, root.log_tail());
       log_head_ < tail;) {
    const rdma::RemoteAddress start = ring.start + log_head_ % size * kLogWord;
    const MutableBytes piece = buffer.prepare(
        std::min({tail - log_head_, size - log_head_ % size, 32 * kKiB / kLogWord}) * kLogWord);
    rdma::read(connection_, start, piece);
    std::size_t count = 0;
    for (Entry& entry : words_in(piece)) {
      if (entry == Entry{}) break;
      if (entry.is_frozen()) {
        mark(entry);
      } else if (place_of_store_[entry.fingerprint()]) {
        removed.push_back(entry);
        if (entry.is_lock_record())
          lock_states_.emplace(entry.chunk().bits(), as_at_moment(entry).lock_state());
      }
      entry = {};
      ++count;
    }
    // The next entry is still unwritten: its core waits for space in the ring, or has stopped.
    if (count == 0) {
      await_grace(heap_.reclaimer().begin_grace());
      continue;
    }
    log_head_ += count;
    rdma::Batch batch{connection_};
    batch.write(start, piece.first(count * kLogWord));
    batch.write(root.log_head(), bytes_of(log_head_));
    batch.wait_until_visible();
  }
}

/// Marks the record so that it is skipped from here on. Returns false if it was already marked.
bool Snapshot::mark(Entry entry) {
  connection_.check_transfer(entry.chunk().address(), 1);
  const std::uint64_t unit = entry.chunk().address().offset / SizeClass::kUnit;
  std::byte& bits = marks_.data()[unit / 8];
  const std::byte before = std::exchange(bits, bits | std::byte{1} << unit % 8);
  return bits != before;
}

/// Applies, and forgets, what `lock_states_` has for the entry.
Snapshot::Entry Snapshot::as_at_moment(Entry entry) {
  if (!entry.is_lock_record()) return entry;
  const auto logged = lock_states_.extract(entry.chunk().bits());
  return logged ? entry.as_lock(std::min(entry.lock_state(), logged.mapped())) : entry;
}

void Snapshot::give(std::deque<Entry>& entries, std::size_t most_entries, std::uint64_t most_bytes,
                    Sink& sink) {
  constexpr std::uint64_t kBytesAtOnce = 32 * kKiB;
  std::vector<SlotSnapshot> some;
  const std::size_t to_leave = entries.size() - std::min(most_entries, entries.size());
  for (std::uint64_t given = 0; entries.size() > to_leave && given < most_bytes; some.clear()) {
    for (const std::uint64_t end = given + kBytesAtOnce; !entries.empty() && given < end;
         entries.pop_front()) {
      const Entry entry = as_at_moment(entries.front());
      if (!mark(entry)) continue;
      some.push_back({{}, entry});
      given += entry.chunk().size();
    }
    RecordCopies records{connection_};
    records.fetch(some, SIZE_MAX);
    for (std::size_t i = 0; i < some.size(); ++i) {
      const Entry entry = some[i].word;
      const RecordView record = records[i];
      const std::uint8_t store = place_of_store_[entry.fingerprint()].value();
      record.verify(entry.chunk(), {record.key(), stores_[store].hash_seed});
      sink.add({store, record.key(), record.value(), record.expiry(), entry.lock_state()});
    }
  }
}

}  // namespace pippin::kv
