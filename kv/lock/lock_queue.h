#pragma once

#include <optional>
#include <unordered_map>

#include "kv/lock/directory.h"

namespace pippin::kv {

/// One core's part in the lines in front of locks: CIDER's MCS queue, for waits of any length.
///
/// The memory node holds only a line's tail. A waiter swaps itself in, tells its predecessor, and
/// waits for a message. It repeats itself now and then: a predecessor that still waits says so, and
/// one that has left grants again. So lost messages cost time, and a silent predecessor is dead.
/// A waiter that gives up sends its successor on to its predecessor, which keeps the order.
///
/// Being the head of a line is only the right to try for the lock word. A line with two heads is
/// unfair for a moment, and never unsafe.
class LockQueues {
 public:
  /// How many times in a lease a waiter asks after its predecessor, or the head looks at the word.
  static constexpr int kLooksPerLease = 8;

  struct Message {
    enum class Kind : std::uint32_t {
      kLink = 1,   ///< `from` is your successor.
      kStay,       ///< Your predecessor still waits.
      kGrant,      ///< You are the head, if `from` is your predecessor.
      kFreed,      ///< The lock has changed to `word`.
      kSkip,       ///< `from` gives up, and `word` is the ticket of its predecessor.
      kSkipped,    ///< Your successor has gone on to your predecessor.
      kRetreated,  ///< Your successor gave up, and you are the tail again. Answered as a link is.
    };

    static constexpr std::uint32_t kMagicAndVersion = 0x01'4C'4B'50;  // "PKL", 1

    std::uint32_t magic_and_version = kMagicAndVersion;
    Kind kind{};
    Ticket to{};
    Ticket from{};
    std::uint64_t word = 0;
  };

  /// One fiber's stay in a line.
  class Place {
   public:
    /// Joins the line. Parks.
    Place(LockQueues& queues, const LockEntry& entry);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    /// Makes the successor the head. Parks.
    ~Place();

    /// Parks until this is the head. If it is `unwanted` or `closing` first, it steps out instead.
    void wait_for_turn(const bool& unwanted, const bool& closing);

    bool has_stepped_out() const { return stepping_out_; }

    /// For the head: asks to be told when the lock comes free, and returns its word. Parks.
    LockWord watch();

    /// For the head: parks until it is told, it is unparked, or it is time to look again.
    std::optional<LockWord> await_news();

   private:
    friend LockQueues;

    /// Takes the ticket out of circulation, even if joining fails.
    struct Registration {
      ~Registration() { queues.places_.erase(ticket.number); }

      LockQueues& queues;
      Ticket ticket;
    };

    bool is_head() const { return !predecessor_ || granted_ || queues_.connection_.has_failed(); }
    void step_out(Duration patience);
    void finish_retreat(Duration patience);
    bool move_tail(Ticket from, Ticket to);
    void receive(const Message& message);

    /// Parks until a message comes or the fiber is unparked; or returns false at `deadline`.
    bool await_message(Time deadline);

    LockQueues& queues_;
    const LockEntry& entry_;
    sched::FiberState& fiber_;
    Ticket ticket_;
    Registration registration_;
    Ticket predecessor_;

    // What messages have brought.
    Ticket successor_;
    int unanswered_ = 0;  // A count, since time would also pass while this core stands still.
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
