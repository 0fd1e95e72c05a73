#pragma once

#include <atomic>
#include <cstddef>

#include <pippin/function_ref.h>

#include "rdma/node_requests.h"
#include "rdma/verb.h"

namespace pippin::rdma {

inline constexpr std::size_t kMaxMessageSize = 248;

/// What a fabric implements: one core's queue pair to one memory node, and its messages to that
/// node's other clients. `Connection` does the queueing, batching and waking on top.
///
/// Nothing here parks unless it says so. `submit`, `reap` and `receive` report a broken connection
/// by throwing `Error`. `abort` follows, as it does on closing, and after it only `node` and
/// `stop`.
///
/// Verbs obey this contract, and no more may be assumed of them:
///  - Within one fiber's batch, no verb overtakes an earlier WRITE, and no READ overtakes an
///    earlier atomic. All else may be reordered unless it is fenced.
///  - An aligned 8-byte word never tears. A longer transfer can, in any order.
///  - Atomics are atomic only with respect to each other. A WRITE that lands while an atomic is
///    changing the same word may be lost. A CAS that fails changes nothing.
///  - A WRITE is known to be visible only once a READ or atomic behind it completes.
class Transport {
 public:
  struct Traits {
    bool simulated = false;
    bool is_local = false;  ///< A fence costs nothing, and a round trip about a miss of the cache.
    bool is_embedded = false;    ///< The node is this process: it has our clock, and expels nobody.
    bool outlasts_node = false;  ///< Verbs go on working after the node has died.
    /// A CPU executes the verbs, so they take effect in the order of submission. Without this, no
    /// `Opcode::kSwapChain` is submitted.
    bool keeps_order = false;
  };

  /// The region of a local transport, which the core may access without submitting verbs. An access
  /// counts only if `*permit` equals `incarnation` after it.
  struct Mapped {
    std::byte* region = nullptr;
    const std::atomic<std::uint16_t>* permit = nullptr;
    std::uint16_t incarnation = 0;
  };

  virtual ~Transport() = default;

  virtual Traits traits() const = 0;
  virtual Node& node() = 0;
  virtual Mapped mapped() const { return {}; }
  /// Throws if the permit of `mapped` has been revoked.
  virtual void check_permit() const {}

  /// Rings the doorbell. Never more than `Options::queue_depth` verbs are submitted and not reaped.
  virtual void submit(Doorbell verbs) = 0;

  /// How many more verbs have completed, counted in the order of submission, with their results in
  /// place.
  virtual std::size_t reap() = 0;

  /// While a local transport has verbs in flight, this is called whenever a fiber parks for its
  /// own, until it returns false.
  virtual bool prefetch_more() noexcept { return false; }

  /// Lets verbs use this memory for long transfers, until the transport is destroyed. Throws
  /// `Errc::kUnavailable`, which leaves the connection as it was.
  virtual void register_memory(MutableBytes memory) = 0;

  /// Sends at most `kMaxMessageSize` bytes to another client. Returns false to be asked again on a
  /// later turn, and never throws. Messages are rarely lost or reordered, but may be, and one for a
  /// client that has gone may reach the next holder of its index.
  virtual bool send(ClientId to, Bytes message) = 0;

  /// Delivers a bounded number of the messages that have arrived, and returns whether there were
  /// any. `deliver` may call `send`.
  virtual bool receive(FunctionRef<void(Bytes)> deliver) = 0;

  /// As `Service::prepare_to_sleep`, for completions, messages and errors.
  virtual bool prepare_to_sleep() noexcept = 0;

  /// Abandons the verbs in flight. On return, none will touch local memory.
  virtual void abort() noexcept {}

  /// Ends the transport's own fibers, before it is destroyed. May park.
  virtual void stop() noexcept {}
};

}  // namespace pippin::rdma
