#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "kv/lock/directory.h"
#include "kv/sync/queue_table.h"

namespace pippin::kv {

/// One core's part in the wait queues of locks: CIDER's MCS queue, adapted to waits of any length.
///
/// A waiter takes a number and finds its predecessor as `QueueTable` describes. It then sends
/// `kLink` to the predecessor, and waits for a message. It repeats `kLink` periodically: a
/// predecessor that still waits answers `kStay`, and a predecessor that has left answers `kGrant`
/// again. So a lost message only costs time, and a predecessor that stays silent is taken for dead.
///
/// A waiter that gives up links its successor to its own predecessor, which keeps the order. If it
/// has no successor, it takes one more number, and its predecessor adopts that number as its own.
///
/// The head of a queue has only the right to try a CAS on the lock word. So a queue with two heads
/// is briefly unfair, but never unsafe. A writer that holds the lock may instead hand it over,
/// without any change to the word. `tests/models/lock_handover.pml` checks that.
class LockQueues {
 public:
  /// How many times per lease a waiter probes its predecessor, or the head reads the lock word.
  static constexpr int kLooksPerLease = 8;

  /// Two clocks may drift apart by one part in this many.
  static constexpr int kClockDrift = 64;

  /// Until when a lease may be trusted, if what proves it was sent or asked for at this time.
  static Time end_of_lease(Time sent, Duration lease) { return sent + lease - lease / kClockDrift; }

  struct Message {
    enum class Kind : std::uint32_t {
      kLink = 1,   ///< `from` is your successor. `time` is its clock, and `word` a writer's name.
      kStay,       ///< Your predecessor, `from`, still waits.
      kGrant,      ///< You are the head, if `from` is your predecessor.
      kFreed,      ///< The lock has changed to `word`.
      kSkip,       ///< `from` gives up, and `word` is the ticket of its predecessor.
      kSkipped,    ///< Your successor has linked itself to your predecessor.
      kRetreated,  ///< Your successor gave up. Adopt the number that left the counter at `word`.
      kAdopted,
      kHandOver,      ///< You hold the lock, whose word is `word`, with `stamp` and until `time`.
      kHandOverAgain  ///< The same, in case that was lost. Renew the lease before you use it.
    };

    static constexpr std::uint32_t kMagicAndVersion = 0x02'4C'4B'50;  // "PKL", 2

    std::uint32_t magic_and_version = kMagicAndVersion;
    Kind kind{};
    rdma::RemoteAddress lock{};
    Ticket to{};
    Ticket from{};
    std::uint64_t word = 0;
    std::uint64_t stamp = 0;
    Time time{};
  };

  /// A writer's hold on a lock.
  struct Hold {
    LockWord word;
    std::uint64_t stamp = 0;  ///< Of the fencing token. The word's stamp is at least as high.
    Time valid_until{};
  };

  /// One fiber's entry in a lock's queue.
  class Place {
   public:
    /// Joins the queue. Parks.
    Place(LockQueues& queues, LockEntry& entry, bool shared);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    /// Makes the successor the head. Parks.
    ~Place();

    /// Parks until this waiter is the head. If `is_unwanted` or `closing` becomes true first, the
    /// waiter leaves the queue instead; see `has_stepped_out`. Calls `before_probe` before each
    /// probe but the first, with whether the predecessor has missed the last.
    void wait_for_turn(FunctionRef<bool()> is_unwanted, const bool& closing,
                       FunctionRef<void(bool is_silent)> before_probe);

    bool has_stepped_out() const { return stepping_out_; }

    /// The lock, if it has been handed to this waiter. The destructor frees a lock that the waiter
    /// has not taken.
    std::optional<Hold> take_hold() { return std::exchange(handed_, std::nullopt); }

    /// For the head: registers to be told when the lock becomes free, and reads the entry's name
    /// and word anew. Parks.
    void watch();

    /// For the head: parks until a holder reports the lock free, the fiber is unparked, or it is
    /// time to read the word again. Returns the reported word, if there is one.
    std::optional<LockWord> await_news();

    bool can_hand_over() const { return successor_ && successor_clock_; }

    /// For a writer that has stopped using its hold. `next` has the successor's stamp, and the end
    /// of the lease by this core's clock.
    void hand_over(const Hold& next);

   private:
    friend LockQueues;

    /// A time by the successor's clock, and a later time by this core's.
    struct ClockPair {
      Time theirs;
      Time ours;
    };

    bool is_head() const {
      return !has_predecessor_ || granted_ || queues_.connection_.has_failed();
    }
    void send(Message::Kind kind, Ticket to, Ticket from, std::uint64_t word = 0);
    void adopt_number(const QueueTable::Position& position);
    void unregister(Ticket ticket);
    void meet_neighbours();
    void step_out(Duration timeout);
    void finish_retreat(const QueueTable::Position& last, Duration timeout);
    void receive(const Message& message);
    void leave();

    /// Parks until a message arrives or the fiber is unparked. Returns false if `deadline` comes
    /// first.
    bool await_message(Time deadline);

    LockQueues& queues_;
    LockEntry& entry_;
    NameWord::Hash name_;
    sched::FiberState& fiber_;
    bool is_writer_;
    QueueTable::Position last_;  // The number by which successors know this waiter.
    Ticket ticket_;              // The number that it took when it joined.
    bool has_predecessor_;
    bool must_meet_ = true;  // `last_` is not in the ring yet.

    // Set by incoming messages.
    Ticket predecessor_;
    Ticket successor_;
    std::optional<ClockPair> successor_clock_;  // Only of a writer of this name that has linked.
    // Probes that the predecessor has not answered. A timer would also run while this core stalls,
    // and make a live predecessor look dead.
    int unanswered_ = 0;
    bool predecessor_lives_ = false;
    bool granted_ = false;
    bool stepping_out_ = false;
    bool is_out_ = false;
    bool was_handed_over_ = false;
    std::optional<Hold> handed_;
    std::optional<LockWord> news_;
  };

  /// Parks.
  LockQueues(rdma::Connection& connection, Duration lease);
  LockQueues(const LockQueues&) = delete;
  LockQueues& operator=(const LockQueues&) = delete;
  ~LockQueues();

  /// Tells the head of the lock's queue, if there is one, that the lock is now `word`.
  void tell_freed(const LockEntry& entry, const LockEntry::Queue& queue, LockWord word);

  /// Frees a lock that this core has got but does not want, if its word is still `word`. Parks.
  void free_unwanted(const LockEntry& entry, LockWord word);

  /// Call once no `Place` is left. Parks.
  void stop() noexcept;

  std::size_t waiting() const { return waiting_; }

 private:
  using PlaceKey = std::pair<std::uint64_t, std::uint32_t>;  // A lock's offset, and a number.

  void send(const Message& message);
  void flush_messages() noexcept;
  void deliver(Bytes bytes);
  void answer_for_the_departed(const Message& message);

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  Duration between_looks_;
  QueueTable table_;
  std::map<PlaceKey, Place*> places_;
  std::size_t waiting_ = 0;
  std::unordered_map<std::uint64_t, Message> last_hand_overs_;  // By the lock's offset.
  sched::FiberSet freeing_;
};

}  // namespace pippin::kv
