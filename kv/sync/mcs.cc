#include "kv/sync/key_queue.h"
#include "kv/sync/policy.h"

namespace pippin::kv {
namespace {

/// ShiftLock's queue for writers: the lock is passed from client to client, and each holder commits
/// its own write. There is no global combining.
class Mcs final : public Policy {
 public:
  Mcs(Context& context, Duration timeout)
      : queues_{context.connection, context.counters, timeout, context.store.number} {}

  void write(Attempt& attempt) override {
    if (attempt.batch().leader().operation == Operation::kInsert) return void(attempt.finish());
    KeyQueues::Place place{queues_, attempt.batch().key(), /*blind=*/false};
    place.wait();
    attempt.finish();
  }

  std::unique_ptr<Turn> take_turn(const Key& key, const Key* held) override {
    if (queues_.share_a_queue(key, held)) return nullptr;
    return std::make_unique<QueuedTurn>(queues_, key);
  }

  void report(runtime::Metrics& metrics) const override { queues_.report(metrics); }

 private:
  KeyQueues queues_;
};

}  // namespace

std::unique_ptr<Policy> open_mcs(Context& context, const PolicyChoice& /*choice*/,
                                 const Options& options) {
  return std::make_unique<Mcs>(context, options.queue_timeout);
}

}  // namespace pippin::kv
