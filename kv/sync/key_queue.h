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
/// The memory node holds only each queue's tail, in a fixed table hashed by key. A writer swaps its
/// ticket into the tail, tells its predecessor, and waits for a message, which costs the node
/// nothing.
///
/// A blind writer that is granted the lock and already has a successor becomes the *coordinator*:
/// it asks the writer at the tail, the *executor*, to write first. The executor's result is passed
/// down the queue. If the executor committed a blind overwrite, blind writers of the same key
/// return without writing, as if they had been overwritten just before that commit. Every other
/// writer treats the result as a grant of the lock.
///
/// Any wait may time out, so a queue can have two holders for a while. That only costs a lost CAS.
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
        0;  ///< In `kResult`: the store where a blind overwrite of `key` committed, or 0.
    Ticket to{};
    Ticket other{};
    std::array<char, kLongestKey> key{};
  };

  /// One writer's entry in its key's queue.
  class Place : public ListHook {
   public:
    enum class Turn { kWrite, kOverwritten };

    /// Joins the queue. The writer must not act on anything that it read before joining. Parks.
    Place(KeyQueues& queues, const Key& key);

    /// Passes the lock, or the executor's result, to the successor. Parks.
    ~Place();

    /// Parks until it is the writer's turn, or until another writer's commit has made its write
    /// unnecessary. Only a `blind` writer can get `kOverwritten`.
    Turn wait(bool blind);

    /// Records that a blind overwrite of the key has committed, after a look-up that this writer
    /// made since it joined the queue.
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

    // Set by incoming messages.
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

/// A transaction's entry in a queue. It always waits for the lock, and is never combined with
/// another write.
struct QueuedTurn final : Turn {
  QueuedTurn(KeyQueues& queues, const Key& key) : place{queues, key} {
    place.wait(/*blind=*/false);
  }

  KeyQueues::Place place;
};

}  // namespace pippin::kv
