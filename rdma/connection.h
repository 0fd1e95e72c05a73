#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include <pippin/error.h>
#include <pippin/histogram.h>

#include "base/ring.h"
#include "rdma/buffer_pool.h"
#include "rdma/fabric.h"
#include "rdma/messenger.h"
#include "sched/wait_list.h"

namespace pippin::rdma {

/// One core's connection to one memory node. All the core's fibers queue their verbs here, through
/// `Batch`, and the loop sends whatever has gathered with one doorbell.
///
/// Verbs are numbered as they are queued, and complete in that order. They are stored in an array,
/// and queueing restarts at its first element whenever no verb is in flight or its end is reached.
class Connection final : public runtime::Service {
 public:
  struct Counters {
    std::array<std::uint64_t, kOpcodes> verbs{};
    Histogram doorbell_sizes;
  };

  /// Parks, cancellably.
  Connection(runtime::Core& core, std::shared_ptr<Fabric> fabric, const Options& options);
  ~Connection() override;

  runtime::Core& core() const { return core_; }
  sched::Scheduler& scheduler() const { return scheduler_; }
  const Membership& membership() const { return membership_; }
  const Transport::Traits& traits() const { return traits_; }
  const Counters& counters() const { return counters_; }
  BufferPool& buffers() { return buffers_; }
  Messenger& messenger() { return messenger_; }

  /// Sends a request to the node's CPU. Parks.
  NodeReply ask(const NodeRequest& request) { return transport_->node().ask(request); }

  /// Throws `Errc::kConnectionLost` if the node is known to be gone, even if its memory is still
  /// accessible.
  void check_node() const {
    if (has_failed()) throw_failure();
    transport_->node().check();
  }

  /// Throws `Errc::kInvalidArgument` unless one verb may move these bytes.
  [[gnu::always_inline]] void check_transfer(RemoteAddress remote, std::size_t length) const {
    std::uint64_t end = 0;
    if (__builtin_add_overflow(remote.offset, length, &end) || end > membership_.region_size ||
        length > BufferPool::kLargestBuffer) [[unlikely]] {
      reject(remote, length);
    }
  }

  /// Whether the core can access the region in place: see `rdma/direct.h`.
  bool is_mapped() const { return mapped_.region != nullptr; }

  /// Checks and counts a verb that the caller executes itself, and returns its target. Call
  /// `check_access` before a change, and before trusting anything that was read.
  [[gnu::always_inline]] std::byte* target_of(Opcode opcode, RemoteAddress remote,
                                              std::size_t length) {
    check_transfer(remote, length);
    ++counters_.verbs[static_cast<std::size_t>(opcode)];
    return mapped_.region + remote.offset;
  }

  /// On a mapped connection, has bytes that will soon be used loaded with the next prefetches.
  void warm(RemoteAddress remote, std::size_t length) const {
    scheduler_.prefetches().add(mapped_.region + remote.offset, length);
  }

  /// On a mapped connection, starts to load the first and the last cache line of an extent.
  [[gnu::always_inline]] void prefetch_ends(Extent extent) const {
    prefetch(mapped_.region + extent.start.offset);
    prefetch(mapped_.region + extent.start.offset + extent.size - 1);
  }

  /// Throws `Errc::kConnectionLost` if a mapped connection has failed, or has been fenced.
  [[gnu::always_inline]] void check_access() {
    if (mapped_.permit->load() != mapped_.incarnation) [[unlikely]]
      refuse_access();
  }

  /// Once the connection has failed, every verb throws `Errc::kConnectionLost`.
  bool has_failed() const { return failure_.has_value(); }
  [[noreturn]] void throw_failure() const;

  /// Fails the connection and leaves the node. Does nothing if the connection has already failed.
  void break_down(const std::exception& cause) noexcept;

  bool poll() noexcept override;
  bool prepare_to_sleep() noexcept override;
  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  friend class Batch;

  /// A fiber that is parked until the first `verbs` verbs have completed.
  struct Waiter {
    sched::FiberState* fiber;
    std::uint64_t verbs;
  };

  /// Parks only if the queue is full.
  [[gnu::always_inline]] Verb& queue(Opcode opcode, RemoteAddress remote, std::byte* local,
                                     std::size_t length) {
    check_transfer(remote, length);
    if (next_ == room_end_) [[unlikely]]
      wait_for_room();
    Verb& verb = *next_++;
    ++counters_.verbs[static_cast<std::size_t>(opcode)];
    verb.opcode = opcode;
    verb.length = static_cast<std::uint32_t>(length);
    verb.remote = remote;
    verb.local = local;
    verb.issuer = &scheduler_.current();
    return verb;
  }

  /// Parks until all that is queued has completed. Returns false if the connection failed first.
  [[gnu::always_inline]] bool await_queued() {
    const std::uint64_t unsent = count_unsent();
    const std::uint64_t verbs = submitted_ + unsent;
    if (verbs == completed_ || has_failed()) [[unlikely]]
      return verbs == completed_;
    if (traits_.is_local && scheduler_.may_run_on()) [[unlikely]] {
      complete_at_once();
      return completed_ >= verbs;
    }
    if (is_prefetching_) [[unlikely]]
      is_prefetching_ = transport_->prefetch_more();
    if (unsent >= doorbell_batch_) scheduler_.end_turn();
    waiters_.push_or_grow({&scheduler_.current(), verbs});
    do {
      scheduler_.park();
      if (completed_ >= verbs) [[likely]]
        return true;
    } while (!has_failed());
    return false;
  }

  std::uint64_t count_unsent() const { return static_cast<std::uint64_t>(next_ - unsent_); }
  std::uint64_t count_incomplete() const { return submitted_ + count_unsent() - completed_; }

  void complete_at_once();
  void abandon_queued() noexcept;
  [[noreturn]] void refuse_access();
  [[noreturn]] void reject(RemoteAddress remote, std::size_t length) const;
  void wait_for_room();
  void ring_doorbell();
  void wake_completed();
  void find_room();

  std::vector<Verb> verbs_;
  Verb* unsent_ = verbs_.data();
  Verb* next_ = unsent_;
  Verb* room_end_ = next_;  // Where `next_` must stop.
  std::uint64_t submitted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t depth_;
  std::uint64_t doorbell_batch_;
  bool is_prefetching_ = false;
  Ring<Waiter> waiters_;
  sched::Scheduler& scheduler_;

  runtime::Core& core_;
  std::shared_ptr<Fabric> fabric_;
  std::unique_ptr<Transport> transport_;
  Transport::Traits traits_;
  Transport::Mapped mapped_;
  Membership membership_;
  Counters counters_;
  BufferPool buffers_;
  Messenger messenger_;
  sched::WaitList waiting_for_room_;
  std::optional<Error> failure_;
};

}  // namespace pippin::rdma
