#include "rdma/connection.h"

#include <bit>

#include "runtime/metrics.h"

namespace pippin::rdma {

Connection::Connection(runtime::Core& core, std::shared_ptr<Fabric> fabric, const Options& options)
    : room_until_{options.queue_depth},
      depth_{options.queue_depth},
      doorbell_batch_{options.doorbell_batch},
      ring_(std::bit_ceil(depth_)),
      mask_{ring_.size() - 1},
      scheduler_{core.scheduler()},
      core_{core},
      fabric_{std::move(fabric)},
      transport_{fabric_->connect(core)},
      traits_{transport_->traits()},
      membership_{transport_->node().membership()},
      buffers_{*transport_},
      messenger_{*transport_, scheduler_},
      waiting_for_room_{scheduler_} {}

// The transport has the buffers registered, so it goes before they do.
Connection::~Connection() { transport_.reset(); }

bool Connection::poll() noexcept {
  if (has_failed()) [[unlikely]]
    return false;
  try {
    transport_->node().check();
    const std::size_t waiting = queued_ - submitted_;
    if (waiting != 0) {
      counters_.doorbell_sizes.record(waiting);
      transport_->submit({ring_.data(), mask_, std::exchange(submitted_, queued_), waiting});
    }
    const std::size_t done = transport_->reap();
    if (done != 0) complete(done);
    return messenger_.poll() || waiting != 0 || done != 0;
  } catch (const std::exception& error) {
    break_down(error);
    return true;
  }
}

void Connection::complete(std::size_t count) {
  const std::uint64_t end = completed_ + count;
  for (std::uint64_t verb = completed_; verb != end; ++verb) {
    if (sched::FiberState* const waiter = ring_[verb & mask_].waiter) {
      scheduler_.unpark_ahead(*waiter);
    }
  }
  completed_ = end;
  room_until_ = end + depth_;
  for (; count != 0 && !waiting_for_room_.empty(); --count) waiting_for_room_.wake_one();
}

void Connection::wait_for_room() {
  while (!has_failed() && queued_ >= room_until_) {
    if (queued_ != submitted_) scheduler_.end_turn();
    waiting_for_room_.wait();
  }
  if (failure_) throw Error{*failure_};
}

void Connection::break_down(const std::exception& cause) noexcept {
  transport_->abort();
  transport_->node().leave();
  failure_.emplace(Errc::kConnectionLost, cause.what());
  room_until_ = 0;
  for (std::uint64_t verb = completed_; verb != queued_; ++verb) {
    if (sched::FiberState* const waiter = ring_[verb & mask_].waiter) scheduler_.unpark(*waiter);
  }
  waiting_for_room_.wake_all();
  messenger_.close();
}

bool Connection::prepare_to_sleep() noexcept {
  return has_failed() ||
         (queued_ == submitted_ && !messenger_.has_backlog() && transport_->prepare_to_sleep());
}

void Connection::stop() noexcept {
  if (!has_failed()) break_down(Error{Errc::kConnectionLost, "the connection was closed"});
  transport_->stop();
}

void Connection::report(runtime::Metrics& metrics) const {
  constexpr std::array<const char*, kOpcodes> kKinds{"read", "write", "cas", "masked_cas", "faa"};
  for (std::size_t kind = 0; kind < kOpcodes; ++kind) {
    metrics.counter({"pippin_verbs_total", "Verbs queued."}, counters_.verbs.at(kind),
                    {{"kind", kKinds.at(kind)}});
  }
  metrics.sizes({"pippin_doorbell_verbs", "Verbs sent per doorbell."}, counters_.doorbell_sizes);
  metrics.gauge({"pippin_verbs_in_flight", "Verbs queued and not completed."},
                queued_ - completed_);
  metrics.gauge({"pippin_buffer_bytes", "Local memory registered for transfers."},
                buffers_.registered_bytes());
  metrics.counter({"pippin_messages_total", "Messages sent to cores."}, messenger_.sent());
  metrics.counter({"pippin_messages_dropped_total", "Messages that their core did not take."},
                  messenger_.dropped());
}

}  // namespace pippin::rdma
