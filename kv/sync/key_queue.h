#pragma once

#include <array>
#include <optional>

#include <pippin/kv/store.h>

#include "base/intrusive_list.h"
#include "kv/sync/policy.h"
#include "kv/sync/queue_table.h"
#include "runtime/metrics.h"

namespace pippin::kv {

/// One core's part in CIDER's queues: distributed MCS locks, with global write combining.
///
/// A writer takes a number from the `QueueTable`, tells its predecessor, and waits for a message,
/// which costs the memory node nothing.
///
/// A blind writer that is granted the lock and has a successor becomes the *coordinator*. It reads
/// which blind writers of its key follow it, and then makes its own write. If that was a blind
/// overwrite, it tells them all at once. They return without writing, as if they had been
/// overwritten just before that commit, and the last of them passes the lock on.
///
/// Any wait may time out, so a queue can have two holders for a while. That only costs a lost CAS.
class KeyQueues {
 public:
  /// What clients send each other. Only the used part of `payload` travels.
  struct Message {
    enum class Kind : std::uint8_t {
      kLink = 1,            ///< `from` is your successor.
      kGrant,               ///< It is your turn.
      kOverwritten,         ///< A blind overwrite of the key has committed since you joined.
      kOverwrittenAndGrant  ///< The same for the last writer of a batch, who passes the lock on.
    };

    static constexpr std::uint32_t kMagicAndVersion = 0x02'51'4B'50;  // "PKQ", 2
    static constexpr std::size_t kLongestKey = rdma::kMaxMessageSize - 24;

    std::uint32_t magic_and_version = kMagicAndVersion;
    Kind kind{};
    std::uint8_t key_size = 0;
    std::uint16_t store = 0;  ///< Of the key, or 0 if the message names none.
    Ticket to{};
    Ticket from{};
    /// The key; then a `CommitHint::Location`, and then the committed record, as far as they fit.
    std::array<char, kLongestKey> payload{};
  };

  /// One writer's entry in its key's queue.
  class Place : public ListHook {
   public:
    enum class Turn { kWrite, kOverwritten };

    /// Joins the queue. The writer must not act on anything that it read before joining. Only a
    /// `blind` writer combines writes, or is combined. Parks.
    Place(KeyQueues& queues, const Key& key, bool blind);

    /// Calls `leave`, if the writer has not.
    ~Place() { leave(); }

    /// Parks until it is the writer's turn, or until another writer's commit has made its write
    /// unnecessary.
    Turn wait();

    /// The commit that an earlier holder has reported for the key. It is valid until
    /// `report_commit`.
    std::optional<CommitHint> hint() const;

    /// Records the writer's commit, for the next holder.
    void report_commit(const CommitHint& commit);

    /// Records that a blind overwrite of the key has committed since `wait` returned.
    void report_overwrite() { overwrote_ = true; }

    /// Passes the lock on. Parks.
    void leave() noexcept;

    bool has_successor() const { return static_cast<bool>(successor_); }
    bool had_company() const { return position_.has_predecessor() || successor_; }

   private:
    friend KeyQueues;

    Ticket ticket() const { return position_.ticket; }
    void receive(const Message& message, std::size_t payload_size);
    bool is_key_named() const;
    void name_key();
    void meet_neighbours();
    void send_news(Message::Kind kind, Ticket to);
    void release_batch();
    void pass_on();

    /// Parks until `is_over` holds or the time-out passes, and looks for the writer's neighbours
    /// again for as long as `is_alone` holds.
    void await(FunctionRef<bool()> is_over, FunctionRef<bool()> is_alone);

    KeyQueues& queues_;
    std::string_view key_;
    QueueEntry::KeyTag tag_;
    QueueTable::Position position_;
    bool is_linked_ = false;  // The predecessor has been told of this writer.
    Ticket successor_;
    bool has_turn_ = false;
    bool must_pass_on_ = true;
    bool overwrote_ = false;
    std::array<Ticket, 64> batch_;  // The writers that a coordinator's write may overwrite.
    std::size_t batch_size_ = 0;
    sched::FiberState* waiter_ = nullptr;

    // The message that ended the wait. Its payload goes on to the next holder.
    Message news_;
    std::size_t payload_size_ = 0;
  };

  /// Parks.
  KeyQueues(rdma::Connection& connection, Statistics& counters, Duration timeout,
            std::uint16_t store);
  KeyQueues(const KeyQueues&) = delete;
  KeyQueues& operator=(const KeyQueues&) = delete;
  ~KeyQueues();

  bool share_a_queue(const Key& key, const Key* other) const {
    return other != nullptr && table_.counter_of(*other) == table_.counter_of(key);
  }

  /// Whether anybody is in the key's queue. Parks.
  bool has_writers(const Key& key) const { return !table_.is_empty(key); }

  void report(runtime::Metrics& metrics) const;

 private:
  IntrusiveList<Place>& places_like(Ticket ticket) {
    return places_[ticket.number % places_.size()];
  }
  void send(const Message& message, std::size_t payload_size = 0);
  void deliver(Bytes bytes);

  rdma::Connection& connection_;
  Statistics& counters_;
  Duration timeout_;
  std::uint16_t store_;
  QueueTable table_;
  std::array<IntrusiveList<Place>, 1024> places_;
  Histogram waits_;
};

/// A transaction's entry in a queue. It always waits for the lock, and is never combined with
/// another write.
struct QueuedTurn final : Turn {
  QueuedTurn(KeyQueues& queues, const Key& key) : place{queues, key, /*blind=*/false} {
    place.wait();
  }

  KeyQueues::Place place;
};

}  // namespace pippin::kv
