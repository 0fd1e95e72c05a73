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
///
/// Being the head of a line is only the right to try for the lock word. A line with two heads is
/// unfair for a moment, and never unsafe.
class Lines {
 public:
  /// How many times in a lease a waiter asks after its predecessor, or the head looks at the word.
  static constexpr int kLooksPerLease = 8;

  struct Message {
    enum class Kind : std::uint32_t {
      kLink = 1,  ///< `from` is your successor.
      kStay,      ///< Your predecessor still waits.
      kGrant,     ///< You are the head.
      kFreed,     ///< The lock has changed to `word`.
    };

    static constexpr std::uint32_t kMagicAndVersion = 0x01'4C'4B'50;  // "PKL", 1

    std::uint32_t magic_and_version = kMagicAndVersion;
    Kind kind{};
    Ticket to{};
    Ticket from{};
    LockWord word{};
  };

  /// One fiber's stay in a line.
  class Place {
   public:
    /// Joins the line. Parks.
    Place(Lines& lines, const LockEntry& entry);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    /// Makes the successor the head. Parks.
    ~Place();

    /// Parks until this is the head, or `gives_up` is set.
    void wait_for_turn(const bool& gives_up);

    /// For the head: asks to be told when the lock comes free, and returns its word. Parks.
    LockWord watch();

    /// For the head: parks until it is told, it is unparked, or it is time to look again.
    std::optional<LockWord> await_news();

   private:
    friend Lines;

    /// Takes the ticket out of circulation when it goes.
    struct Listing {
      ~Listing() { lines.places_.erase(ticket.number); }

      Lines& lines;
      Ticket ticket;
    };

    Lines& lines_;
    const LockEntry& entry_;
    sched::FiberState& fiber_;
    Ticket ticket_;
    Listing listing_;
    Ticket predecessor_;

    // What messages have brought.
    Ticket successor_;
    int unanswered_ = 0;  // A count, since time would also pass while this core stands still.
    bool granted_ = false;
    std::optional<LockWord> news_;
  };

  Lines(rdma::Connection& connection, Duration lease);
  Lines(const Lines&) = delete;
  Lines& operator=(const Lines&) = delete;
  ~Lines();

  void tell_freed(Ticket watcher, LockWord word) {
    if (watcher) send({.kind = Message::Kind::kFreed, .to = watcher, .word = word});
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
