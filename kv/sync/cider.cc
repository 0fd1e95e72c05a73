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
        context_{context},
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
    if (may_queue && !leader.is_blind()) look_for_queue(leader.key);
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

  /// A core that keeps rewriting one key can win every race against the holder of the key's lock,
  /// and so never earns credit while the whole queue starves. So it sometimes looks at the queue.
  void look_for_queue(const Key& key) {
    constexpr unsigned kWritesPerLook = 32;
    if (++rewrites_ % kWritesPerLook == 0 && !credits_.has_any(key) && queues_.has_writers(key))
      credits_.grant(key);
  }

  [[gnu::noinline]] void write_queued(Attempt& attempt) {
    WriteBatch& batch = attempt.batch();
    attempt.let_go();
    batch.seal();
    KeyQueues::Place place{queues_, batch.key(), batch.sealed_are_blind()};
    if (place.wait() == KeyQueues::Place::Turn::kOverwritten) {
      ++context_.counters.combined_globally;
      batch.answer_overwritten();
    } else {
      write_as_holder(attempt, place);
    }
    place.leave();
    credits_.note_queued_write(batch.key(), place.had_company());
  }

  void write_as_holder(Attempt& attempt, KeyQueues::Place& place) {
    const std::optional<CommitHint> hint = place.hint();
    const Epochs::Epoch epoch =
        std::max(attempt.start_from(hint), hint ? hint->location.next_epoch : 0);

    // A core cannot use a hint whose epoch is older than its own. So a chain of writers that all
    // need their turn reads the store's epoch along with each commit. A mapped connection commits
    // in place, so nothing there would complete that READ, and a look-up costs it little.
    Epochs::Epoch next_epoch = epoch;
    rdma::Batch alongside{context_.connection};
    if (place.has_successor() && !attempt.batch().leader().is_blind() &&
        !context_.connection.is_mapped())
      alongside.read(context_.heap.root().epoch(), mutable_bytes_of(next_epoch));

    if (attempt.finish() == Outcome::kOverwritten) place.report_overwrite();
    if (std::optional<CommitHint> own = attempt.own_commit()) {
      alongside.release();  // Verbs complete in order, so the READ is done.
      own->location.epoch = epoch;
      own->location.next_epoch = next_epoch;
      place.report_commit(*own);
    }
  }

  bool always_;
  Context& context_;
  unsigned rewrites_ = 0;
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
