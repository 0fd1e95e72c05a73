#include "kv/access/lookup.h"

#include "kv/access/removal.h"
#include "runtime/backoff.h"

namespace pippin::kv {

namespace {

/// Measures how long one look-up has waited for the same transaction.
class WaitTimer {
 public:
  bool has_waited_for_another(const Intent& intent) const {
    return descriptor_ && descriptor_ != intent.descriptor;
  }

  bool has_outlasted(const Intent& intent, Time now) {
    if (std::exchange(descriptor_, intent.descriptor) != intent.descriptor) since_ = now;
    return now - since_ >= std::chrono::milliseconds{intent.timeout_ms};
  }

 private:
  Chunk descriptor_;
  Time since_;
};

/// Replaces the intent of a transaction that has decided. Returns whether that emptied the slot.
bool resolve_intent(Context& context, SlotSnapshot seen, const Intent& intent,
                    std::uint64_t status) {
  const SlotWord outcome = intent.outcome(context.connection, status);
  if (!try_swap(context.connection, seen, resolved_word(context, seen.word, outcome))) return false;
  if (intent.old.chunk() && intent.old.chunk() != outcome.chunk())
    context.heap.reclaimer().retire(intent.old.chunk());
  ++context.counters.intents_resolved;
  return !outcome.chunk();
}

/// Fetches the record that an intent has displaced. Returns `Found::kLocked` if it has expired.
Found find_beneath(const Context& context, const Intent& intent, const Key& key, Part part,
                   RecordCopy& record) {
  if (!intent.old.chunk()) return Found::kAbsent;
  const bool is_live =
      record.fetch(intent.old, key, part) && !context.clock().has_passed(record.view().expiry());
  return is_live ? Found::kPresent : Found::kLocked;
}

}  // namespace

bool locate_by_cache(Context& context, const Key& key, Part part, Probe& probe) {
  const std::uint64_t generation = context.heap.reclaimer().generation();
  if (context.addresses.find(key, part, probe)) return true;
  if (!context.index->find(key, part, probe)) return false;
  context.addresses.remember(key, probe.snapshot(), probe.record.view().header().version(),
                             generation);
  return true;
}

Found resolve_and_find(Context& context, const Key& key, Part part, Probe& probe,
                       std::optional<Pin>& pin, OnConflict on_conflict) {
  constexpr unsigned kMostDoublings = 7;
  rdma::Connection& connection = context.connection;
  WaitTimer timer;
  for (unsigned tries = 1;; ++tries) {
    bool is_pending = false;
    bool has_emptied = false;
    if (probe.word.is_intent()) {
      const Intent intent = Intent::read(connection, probe.word);
      if (on_conflict == OnConflict::kWaitOnce && timer.has_waited_for_another(intent)) {
        const Found found = find_beneath(context, intent, key, part, probe.record);
        if (found != Found::kLocked) {
          probe.slot = {};
          return found;
        }
      }
      const bool is_overdue = timer.has_outlasted(intent, connection.core().now());
      const rdma::RemoteAddress descriptor = intent.descriptor.address();
      std::uint64_t status = rdma::read_word(connection, descriptor);
      if (status == Intent::kPending) {
        if (on_conflict == OnConflict::kGiveUp) return Found::kLocked;
        if (on_conflict == OnConflict::kAbort || is_overdue)
          status = set_once(connection, descriptor, Intent::kAborted);
      }
      is_pending = status == Intent::kPending;
      has_emptied = !is_pending && !probe.word.is_frozen() &&
                    resolve_intent(context, probe.snapshot(), intent, status);
    } else if (probe.word.has_value() &&
               (!probe.word.expires() ||
                !context.clock().has_passed(probe.record.view().expiry()))) {
      return Found::kPresent;
    } else if (context.store.is_replica) {
      return Found::kNeedsAllCopies;
    } else if (!probe.word.is_frozen()) {
      // An expired record must be gone before the key is reported absent. Otherwise a slower
      // writer, which has read the record in time, could still commit a change of it.
      has_emptied = remove_record(context, key, probe.snapshot());
      context.counters.expired += has_emptied ? 1 : 0;
    }

    pin.reset();
    if (is_pending) {
      runtime::back_off(connection.core(), tries, kMostDoublings);
    } else if (probe.word.is_frozen()) {
      context.index->grow(key, tries);
    } else if (has_emptied) {
      shrink_index(context, key);
    }
    pin.emplace(context.heap.reclaimer());
    if (!locate(context, key, part, probe, *pin)) return Found::kAbsent;
  }
}

}  // namespace pippin::kv
