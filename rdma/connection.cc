#include "rdma/connection.h"

#include <bit>

#include "base/fail.h"
#include "runtime/metrics.h"

namespace pippin::rdma {
namespace {

/// The size of the verb array, in queue depths. Reaching the end of the array cuts a doorbell
/// short, so the array is large enough to make that rare.
constexpr std::size_t kQueuesPerArray = 4;

/// TSan would report the races that accesses in place have by design.
#ifdef PIPPIN_TSAN
constexpr bool kMayMap = false;
#else
constexpr bool kMayMap = true;
#endif

/// Equals no incarnation.
constinit const std::atomic<std::uint16_t> kNoPermit = 0;

}  // namespace

Connection::Connection(runtime::Core& core, std::shared_ptr<Fabric> fabric, const Options& options)
    : verbs_(kQueuesPerArray * options.queue_depth.value_or(fabric->usual_pacing().queue_depth)),
      depth_{options.queue_depth.value_or(fabric->usual_pacing().queue_depth)},
      doorbell_batch_{options.doorbell_batch.value_or(fabric->usual_pacing().doorbell_batch)},
      scheduler_{core.scheduler()},
      core_{core},
      fabric_{std::move(fabric)},
      transport_{fabric_->connect(core)},
      traits_{transport_->traits()},
      mapped_{kMayMap ? transport_->mapped() : Transport::Mapped{}},
      membership_{transport_->node().membership()},
      buffers_{*transport_},
      messenger_{*transport_, scheduler_},
      waiting_for_room_{scheduler_} {
  find_room();
}

// The buffers are registered with the transport, so the transport must be destroyed first.
Connection::~Connection() { transport_.reset(); }

bool Connection::poll() noexcept {
  if (has_failed()) [[unlikely]]
    return false;
  try {
    if (!traits_.outlasts_node) transport_->node().check();
    const bool any_unsent = count_unsent() != 0;
    if (any_unsent) ring_doorbell();
    const std::size_t done = transport_->reap();
    completed_ += done;
    is_prefetching_ = traits_.is_local && completed_ != submitted_;
    // Before `wake_completed`, so that fibers waiting for queue space run first.
    if (any_unsent || done != 0) find_room();
    if (done != 0) wake_completed();
    return messenger_.poll() || any_unsent || done != 0;
  } catch (const std::exception& error) {
    break_down(error);
    return true;
  }
}

/// Submits the unsent verbs and spins until all have completed. Only for a local fabric.
void Connection::complete_at_once() try {
  if (has_failed()) return;
  if (count_unsent() != 0) ring_doorbell();
  while (completed_ != submitted_) completed_ += transport_->reap();
  find_room();
  wake_completed();
} catch (const Error& error) {
  break_down(error);
}

void Connection::ring_doorbell() {
  const Doorbell verbs{std::exchange(unsent_, next_), next_};
  submitted_ += verbs.size();
  counters_.doorbell_sizes.record(verbs.size());
  transport_->submit(verbs);
}

void Connection::wake_completed() {
  const std::uint64_t completed = completed_;
  sched::Scheduler& scheduler = scheduler_;
  while (!waiters_.empty() && waiters_.front().verbs <= completed) {
    scheduler.unpark_boosted(*waiters_.pop().fiber);
  }
}

/// Recomputes how many more verbs may be queued, and wakes up to that many waiting fibers. Call
/// only while no verb is unsent.
void Connection::find_room() {
  Verb* const end = verbs_.data() + verbs_.size();
  if (completed_ == submitted_ || next_ == end) unsent_ = next_ = verbs_.data();
  auto room = std::min(depth_ - count_incomplete(), static_cast<std::uint64_t>(end - next_));
  room_end_ = next_ + room;
  for (; room != 0 && !waiting_for_room_.empty(); --room) waiting_for_room_.wake_one();
}

void Connection::wait_for_room() {
  for (bool first = true; !has_failed() && next_ == room_end_; first = false) {
    if (count_unsent() != 0 || traits_.is_local) scheduler_.end_turn();
    if (first) {
      waiting_for_room_.wait();
    } else {
      waiting_for_room_.wait_in_front();
    }
  }
  if (has_failed()) throw_failure();
}

void Connection::abandon_queued() noexcept { await_queued(); }

void Connection::refuse_access() {
  try {
    if (!has_failed()) transport_->check_permit();
  } catch (const Error& error) {
    break_down(error);
  }
  throw_failure();
}

void Connection::throw_failure() const { throw Error{failure_.value()}; }

void Connection::reject(RemoteAddress remote, std::size_t length) const {
  fail(Errc::kInvalidArgument,
       "a verb of {} bytes at offset {} is refused: it must lie in the region of {} bytes, move at "
       "most {} bytes, and be aligned if it is an atomic",
       length, remote.offset, membership_.region_size, BufferPool::kLargestBuffer);
}

void Connection::break_down(const std::exception& cause) noexcept {
  if (has_failed()) return;
  transport_->abort();
  transport_->node().leave();
  failure_.emplace(Errc::kConnectionLost, cause.what());
  mapped_.permit = &kNoPermit;
  room_end_ = next_;
  while (!waiters_.empty()) scheduler_.unpark(*waiters_.pop().fiber);
  waiting_for_room_.wake_all();
  messenger_.close();
}

bool Connection::prepare_to_sleep() noexcept {
  return has_failed() ||
         (count_unsent() == 0 && !messenger_.has_backlog() && transport_->prepare_to_sleep());
}

void Connection::stop() noexcept {
  break_down(Error{Errc::kConnectionLost, "the connection was closed"});
  transport_->stop();
}

void Connection::report(runtime::Metrics& metrics) const {
  constexpr std::array<const char*, kOpcodes> kKinds{"read", "write", "cas", "faa", "cas_chain"};
  for (std::size_t kind = 0; kind < kOpcodes; ++kind) {
    metrics.counter({"pippin_verbs_total", "Verbs queued."}, counters_.verbs.at(kind),
                    {{"kind", kKinds.at(kind)}});
  }
  metrics.sizes({"pippin_doorbell_verbs", "Verbs sent per doorbell."}, counters_.doorbell_sizes);
  metrics.gauge({"pippin_verbs_in_flight", "Verbs queued and not completed."}, count_incomplete());
  metrics.gauge({"pippin_buffer_bytes", "Local memory registered for transfers."},
                buffers_.registered_bytes());
  metrics.counter({"pippin_messages_total", "Messages sent to cores."}, messenger_.sent());
  metrics.counter({"pippin_messages_dropped_total", "Messages that their core did not take."},
                  messenger_.dropped());
}

}  // namespace pippin::rdma
