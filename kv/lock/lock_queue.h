#pragma once

#include <optional>
#include <unordered_map>

#include "kv/lock/directory.h"

namespace pippin::kv {

/// One core's part in the wait queues of locks: CIDER's MCS queue, adapted to waits of any length.
///
/// The memory node holds only a queue's tail. A waiter swaps its ticket into the tail, sends
/// `kLink` to its predecessor, and waits for a message. It repeats `kLink` periodically: a
/// predecessor that still waits answers `kStay`, and a predecessor that has left answers `kGrant`
/// again. So a lost message only costs time, and a predecessor that stays silent is taken for dead.
/// A waiter that gives up links its successor to its own predecessor, which keeps the order.
///
/// The head of a queue has only the right to try a CAS on the lock word. So a queue with two heads
/// is briefly unfair, but never unsafe.
class LockQueues {
 public:
  /// How many times per lease a waiter probes its predecessor, or the head reads the lock word.
  static constexpr int kLooksPerLease = 8;

  struct Message {
    enum class Kind : std::uint32_t {
      kLink = 1,   ///< `from` is your successor.
      kStay,       ///< Your predecessor still waits.
      kGrant,      ///< You are the head, if `from` is your predecessor.
      kFreed,      ///< The lock has changed to `word`.
      kSkip,       ///< `from` gives up, and `word` is the ticket of its predecessor.
      kSkipped,    ///< Your successor has linked itself to your predecessor.
      kRetreated,  ///< Your successor gave up, and you are the tail again. Answered like `kLink`.
    };

    static constexpr std::uint32_t kMagicAndVersion = 0x01'4C'4B'50;  // "PKL", 1

    std::uint32_t magic_and_version = kMagicAndVersion;
    Kind kind{};
    Ticket to{};
    Ticket from{};
    std::uint64_t word = 0;
  };

  /// One fiber's entry in a lock's queue.
  class Place {
   public:
    /// Joins the queue. Parks.
    Place(LockQueues& queues, const LockEntry& entry);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    /// Makes the successor the head. Parks.
    ~Place();

    /// Parks until this waiter is the head. If `unwanted` or `closing` becomes true first, the
    /// waiter leaves the queue instead; see `has_stepped_out`.
    void wait_for_turn(const bool& unwanted, const bool& closing);

    bool has_stepped_out() const { return stepping_out_; }

    /// For the head: registers to be told when the lock becomes free, and returns the current lock
    /// word. Parks.
    LockWord watch();

    /// For the head: parks until a holder reports the lock free, the fiber is unparked, or it is
    /// time to read the word again. Returns the reported word, if there is one.
    std::optional<LockWord> await_news();

   private:
    friend LockQueues;

    /// Removes the ticket from `places_`, even if the constructor of `Place` throws.
    struct Registration {
      ~Registration() { queues.places_.erase(ticket.number); }

      LockQueues& queues;
      Ticket ticket;
    };

    bool is_head() const { return !predecessor_ || granted_ || queues_.connection_.has_failed(); }
    void step_out(Duration timeout);
    void finish_retreat(Duration timeout);
    bool move_tail(Ticket from, Ticket to);
    void receive(const Message& message);

    /// Parks until a message arrives or the fiber is unparked. Returns false if `deadline` comes
    /// first.
    bool await_message(Time deadline);

    LockQueues& queues_;
    const LockEntry& entry_;
    sched::FiberState& fiber_;
    Ticket ticket_;
    Registration registration_;
    Ticket predecessor_;

    // Set by incoming messages.
    Ticket successor_;
    // Probes that the predecessor has not answered. A timer would also run while this core stalls,
    // and make a live predecessor look dead.
    int unanswered_ = 0;
    bool predecessor_lives_ = false;
    bool granted_ = false;
    bool stepping_out_ = false;
    bool is_out_ = false;
    std::optional<LockWord> news_;
  };

  LockQueues(rdma::Connection& connection, Duration lease);
  LockQueues(const LockQueues&) = delete;
  LockQueues& operator=(const LockQueues&) = delete;
  ~LockQueues();

  void tell_freed(Ticket watcher, LockWord word) {
    if (watcher) send({.kind = Message::Kind::kFreed, .to = watcher, .word = word.bits()});
  }

  std::size_t waiting() const { return places_.size(); }

 private:
  Ticket issue_ticket(Place& place);
  void send(const Message& message);
  void deliver(Bytes bytes);

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  Duration between_looks_;
  std::uint32_t last_number_ = 0;
  std::unordered_map<std::uint32_t, Place*> places_;
};

}  // namespace pippin::kv
