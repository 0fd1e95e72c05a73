#pragma once

#include <array>
#include <optional>

#include <pippin/kv/store.h>

#include "base/intrusive_list.h"
#include "kv/format/key.h"
#include "kv/format/ticket.h"
#include "kv/sync/lock_table.h"
#include "kv/sync/policy.h"
#include "rdma/connection.h"
#include "runtime/metrics.h"

namespace pippin::kv {

/// One core's part in CIDER's queues: distributed MCS locks, with global write combining.
///
/// The memory node holds only each queue's tail, in a fixed table hashed by key. A writer swaps
/// itself in, tells its predecessor, and waits for a message at no cost to the node. A blind writer
/// that is handed the lock and already has a successor *coordinates*: it asks the present tail to
/// *execute*. The executor's result passes down the queue, and blind writers of the same key return
/// on it, overwritten just before that commit. The others take it as their turn.
///
/// Any wait may time out, so a queue can have two holders for a while. That costs a lost CAS.
class KeyQueues {
 public:
  /// What clients send each other. Only the used part of `key` travels.
  struct Message {
    enum class Kind : std::uint8_t {
      kLink = 1,  ///< `other` is your successor.
      kGrant,     ///< It is your turn.
      kExecute,   ///< Write now, and tell the coordinator, `other`.
      kResult,    ///< The executor, `other`, is done.
    };

    static constexpr std::uint32_t kMagicAndVersion = 0x01'51'4B'50;  // "PKQ", 1
    static constexpr std::size_t kLongestKey = rdma::kMaxMessageSize - 24;

    std::uint32_t magic_and_version = kMagicAndVersion;
    Kind kind{};
    std::uint8_t key_size = 0;
    std::uint16_t overwrote =
        0;  ///< Of `kResult`: in which store a blind overwrite of `key` committed.
    Ticket to{};
    Ticket other{};
    std::array<char, kLongestKey> key{};
  };

  /// One writer's stay in its key's queue.
  class Place : public ListHook {
   public:
    enum class Turn { kWrite, kOverwritten };

    /// Joins the queue. The writer must have read nothing that it will act on. Parks.
    Place(KeyQueues& queues, const Key& key);

    /// Passes the lock or the result on. Parks.
    ~Place();

    /// Parks until the writer should write, or need not. Only a `blind` one is ever overwritten.
    Turn wait(bool blind);

    /// Says that a blind overwrite of the key has committed, after a look-up made in this stay.
    void report_overwrite() { overwrote_ = true; }

    bool had_company() const { return predecessor_ || successor_; }

   private:
    friend KeyQueues;

    Turn wait_for_turn(bool blind);
    void coordinate();
    void report_to_coordinator();
    void pass_on();

    /// Parks until `condition` holds, and returns false if the time-out came first.
    bool await(FunctionRef<bool()> condition);

    KeyQueues& queues_;
    std::string_view key_;
    rdma::RemoteAddress tail_;
    Ticket ticket_;
    Ticket predecessor_;
    bool overwrote_ = false;
    sched::FiberState* waiter_ = nullptr;

    // What messages have brought.
    Ticket successor_;
    Ticket coordinator_;
    bool granted_ = false;
    std::optional<Message> result_;
  };

  /// Parks.
  KeyQueues(rdma::Connection& connection, Statistics& counters, Duration timeout,
            std::uint16_t store);
  KeyQueues(const KeyQueues&) = delete;
  KeyQueues& operator=(const KeyQueues&) = delete;
  ~KeyQueues();

  bool share_a_queue(const Key& key, const Key* other) const {
    return other != nullptr && tails_.lock_of(*other) == tails_.lock_of(key);
  }

  void report(runtime::Metrics& metrics) const;

 private:
  IntrusiveList<Place>& places_like(Ticket ticket) {
    return places_[ticket.number % places_.size()];
  }
  void send(const Message& message);
  void deliver(Bytes bytes);

  rdma::Connection& connection_;
  Statistics& counters_;
  Duration timeout_;
  std::uint16_t store_;
  LockTable tails_;
  std::uint32_t last_number_ = 0;
  std::array<IntrusiveList<Place>, 1024> places_;
  Histogram waits_;
};

/// A transaction's stay in a queue, where it is never combined away.
struct QueuedTurn final : Turn {
  QueuedTurn(KeyQueues& queues, const Key& key) : place{queues, key} {
    place.wait(/*blind=*/false);
  }

  KeyQueues::Place place;
};

}  // namespace pippin::kv
