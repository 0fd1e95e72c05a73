#include "kv/sync/credits.h"
#include "kv/sync/key_queue.h"
#include "kv/sync/policy.h"

namespace pippin::kv {
namespace {

using Outcome = Attempt::Outcome;

/// Optimistic for most keys, and queued for those that have proved contended.
class Cider final : public Policy {
 public:
  Cider(const Workplace& place, Duration queue_timeout)
      : scheduler_{place.connection.scheduler()},
        counters_{place.counters},
        queues_{place.connection, place.counters, queue_timeout} {}

  void write(Attempt& attempt) override {
    const Write& leader = attempt.batch().leader();
    const bool may_queue = leader.operation != Operation::kInsert;
    if (may_queue && credits_.spend(leader.key)) return write_queued(attempt);

    // The paper gives credit only to writes that finish, which in a storm of retries none does.
    constexpr unsigned kMostLosses = 3;
    while (attempt.run() == Outcome::kLost) {
      if (attempt.losses() < kMostLosses || !may_queue) continue;
      credits_.grant(leader.key);
      return write_queued(attempt);
    }
    credits_.note_optimistic_write(leader.key, attempt.losses());
  }

  void report(runtime::Metrics& metrics) const override {
    metrics.latencies({"pippin_store_lock_wait_seconds", "Time that writers waited in a queue."},
                      waits_);
  }

 private:
  [[gnu::noinline]] void write_queued(Attempt& attempt) {
    WriteBatch& batch = attempt.batch();
    attempt.let_go();
    batch.seal();
    ++counters_.queued;

    const Time joined = scheduler_.now();
    KeyQueues::Place place{queues_, batch.key()};
    const KeyQueues::Place::Turn turn = place.wait(batch.sealed_are_blind());
    waits_.record(static_cast<std::uint64_t>((scheduler_.now() - joined).count()));

    if (turn == KeyQueues::Place::Turn::kOverwritten) {
      ++counters_.combined_globally;
      batch.answer_overwritten();
    } else {
      Outcome outcome = Outcome::kLost;  // To writers that do not queue, even now.
      while (outcome == Outcome::kLost) outcome = attempt.run();
      if (outcome == Outcome::kOverwritten) place.report_overwrite();
      attempt.let_go();
    }
    credits_.note_queued_write(batch.key(), place.had_company());
  }

  sched::Scheduler& scheduler_;
  Statistics& counters_;
  Credits credits_;
  KeyQueues queues_;
  Histogram waits_;
};

}  // namespace

std::unique_ptr<Policy> open_cider(const Workplace& place, const PolicyChoice& /*choice*/,
                                   const Options& options) {
  return std::make_unique<Cider>(place, options.queue_timeout);
}

}  // namespace pippin::kv
