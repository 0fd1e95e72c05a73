#include "kv/sync/lock_table.h"
#include "kv/sync/policy.h"
#include "runtime/backoff.h"

namespace pippin::kv {
namespace {

/// Takes a CAS lock, backing off between tries.
class Spin final : public Policy {
 public:
  Spin(Context& context, Duration timeout)
      : connection_{context.connection},
        counters_{context.counters},
        locks_{context.connection, "kv/spin-locks"},
        timeout_{timeout} {}

  void write(Attempt& attempt) override {
    if (attempt.batch().leader().operation == Operation::kInsert) return void(attempt.finish());
    const Hold hold{*this, locks_.lock_of(attempt.batch().key())};
    attempt.finish();
  }

  std::unique_ptr<Turn> take_turn(const Key& key, const Key* held) override {
    if (held != nullptr && locks_.lock_of(*held) == locks_.lock_of(key)) return nullptr;
    return std::make_unique<Hold>(*this, locks_.lock_of(key));
  }

 private:
  /// Holds the lock. After a time-out the writer goes on without the lock, and still releases it at
  /// the end, because the real holder may be dead.
  class Hold final : public Turn {
   public:
    Hold(Spin& spin, rdma::RemoteAddress lock) : connection_{spin.connection_}, lock_{lock} {
      constexpr unsigned kMostDoublings = 8;
      runtime::Core& core = connection_.core();
      const Time deadline = sched::after(core.now(), spin.timeout_);
      ++spin.counters_.queued;
      for (unsigned failures = 1; rdma::compare_and_swap(connection_, lock, 0, 1) != 0;
           ++failures) {
        ++spin.counters_.cas_failures;
        if (core.now() >= deadline) {
          ++spin.counters_.queue_timeouts;
          return;
        }
        runtime::back_off(core, failures, kMostDoublings);
      }
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

    // Releases the lock with a WRITE, since a CAS would queue behind the waiters' atomics.
    ~Hold() override {
      const std::uint64_t free = 0;
      try {
        rdma::Batch batch{connection_};
        batch.write(lock_, bytes_of(free));
        batch.wait();
      } catch (const Error&) {
        // The connection is lost, which does not undo the write. Other waiters will time out.
      }
    }

   private:
    rdma::Connection& connection_;
    rdma::RemoteAddress lock_;
  };

  rdma::Connection& connection_;
  Statistics& counters_;
  LockTable locks_;
  Duration timeout_;
};

}  // namespace

std::unique_ptr<Policy> open_spin(Context& context, const PolicyChoice& /*choice*/,
                                  const Options& options) {
  return std::make_unique<Spin>(context, options.queue_timeout);
}

}  // namespace pippin::kv
