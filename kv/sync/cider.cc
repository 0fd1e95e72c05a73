#include "kv/sync/credits.h"
#include "kv/sync/hot_slots.h"
#include "kv/sync/key_queue.h"
#include "kv/sync/policy.h"

namespace pippin::kv {
namespace {

using Outcome = Attempt::Outcome;

/// Optimistic for most keys, and queued for those that have proved contended.
class Cider final : public Policy {
 public:
  /// With `always`, every key counts as contended.
  Cider(Context& context, Duration queue_timeout, bool always)
      : always_{always},
        counters_{context.counters},
        queues_{context.connection, context.counters, queue_timeout, context.store.number} {}

  void write(Attempt& attempt) override {
    const Key& key = attempt.batch().key();
    const SlotHint hot = hot_slots_.find(key);
    if (!hot.slot || !attempt.watch(hot)) write_by_credit(attempt);
    if (const SlotHint at = attempt.absorbed_at(); at.slot) hot_slots_.note_absorbed(key, at);
  }

  bool starts_optimistically(const Key& key) override { return !always_ && !credits_.has_any(key); }

  std::unique_ptr<Turn> take_turn(const Key& key, const Key* held) override {
    if (queues_.share_a_queue(key, held) || !(always_ || credits_.spend(key))) return nullptr;
    auto turn = std::make_unique<QueuedTurn>(queues_, key);
    credits_.note_queued_write(key, turn->place.had_company());
    return turn;
  }

  void note_conflict(const Key& key) override { credits_.grant(key); }

  void report(runtime::Metrics& metrics) const override { queues_.report(metrics); }

 private:
  void write_by_credit(Attempt& attempt) {
    const Write& leader = attempt.batch().leader();
    const bool may_queue = leader.operation != Operation::kInsert;
    if (may_queue && (always_ || credits_.spend(leader.key))) return write_queued(attempt);

    // The CIDER paper gives credit only to writes that finish, but in a storm of retries no write
    // finishes. So a write that keeps losing moves to the queue at once.
    constexpr unsigned kMostLosses = 3;
    while (attempt.run() == Outcome::kLost) {
      if (attempt.losses() < kMostLosses || !may_queue) continue;
      credits_.grant(leader.key);
      return write_queued(attempt);
    }
    credits_.note_optimistic_write(leader.key, attempt.losses());
  }

  [[gnu::noinline]] void write_queued(Attempt& attempt) {
    WriteBatch& batch = attempt.batch();
    attempt.let_go();
    batch.seal();
    KeyQueues::Place place{queues_, batch.key()};
    if (place.wait(batch.sealed_are_blind()) == KeyQueues::Place::Turn::kOverwritten) {
      ++counters_.combined_globally;
      batch.answer_overwritten();
    } else if (attempt.finish() == Outcome::kOverwritten) {
      place.report_overwrite();
    }
    credits_.note_queued_write(batch.key(), place.had_company());
  }

  bool always_;
  Statistics& counters_;
  HotSlots hot_slots_;
  Credits credits_;
  KeyQueues queues_;
};

}  // namespace

std::unique_ptr<Policy> open_cider(Context& context, const PolicyChoice& choice,
                                   const Options& options) {
  return std::make_unique<Cider>(context, options.queue_timeout, choice.has_own_option);
}

}  // namespace pippin::kv
