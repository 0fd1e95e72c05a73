#pragma once

#include <array>
#include <optional>
#include <string>

#include "kv/access/write.h"
#include "kv/format/clock.h"
#include "kv/format/limits.h"
#include "kv/format/root.h"
#include "kv/index/context.h"
#include "sched/scheduler.h"

namespace pippin::kv {

/// Writes to one key that one fiber, the leader, commits as one. Without combining, that is its own
/// write alone.
///
/// A member may be answered from a slot word only if the word was read after the member began. So
/// the list has two marks. Members up to the *seal* were there before the latest read. The late
/// joiners behind them are applied too, but count only if the CAS wins, which proves the word
/// current.
class WriteBatch {
 public:
  /// What the key is to become.
  struct Plan {
    enum class Action {
      kNothing,    ///< The sealed members change nothing.
      kUndone,     ///< The sealed members set a key that is absent, and erase it again.
      kLookAgain,  ///< The record has expired, or late joiners undo the others, which no CAS can
                   ///< prove.
      kSet,
      kErase,
    };

    Action action = Action::kNothing;
    std::string_view value{};       ///< Valid until the fiber parks.
    const Write* author = nullptr;  ///< The member whose own value that is, unless it was computed.
    Expiry expiry = 0;
    Reserve reserve = Reserve::kKeep;  ///< A new expiry for the same value may use it.
  };

  /// `waiting` is where other fibers leave their writes, or null. Whatever is left unanswered goes
  /// back there.
  WriteBatch(Context& context, Write& leader, Write** waiting)
      : context_{context}, leader_{leader}, waiting_{waiting} {
    leader.next = nullptr;
  }
  WriteBatch(const WriteBatch&) = delete;
  WriteBatch& operator=(const WriteBatch&) = delete;

  ~WriteBatch() {
    if (leader_.next == nullptr) [[likely]]
      return;
    last_->next = *waiting_;
    *waiting_ = leader_.next;
  }

  const Write& leader() const { return leader_; }
  const Key& key() const { return leader_.key; }
  bool has_followers() const { return leader_.next != nullptr; }

  /// Call before reading the slot, and before joining a queue.
  void seal() {
    admit();
    sealed_ = last_;
  }

  /// Call after a lost CAS, which was a read of the slot that came after all who were applied.
  void seal_applied() { sealed_ = last_; }

  bool sealed_are_blind() const;

  /// Applies the members in order to what the key holds, which `read` gives. If the leader is blind
  /// or erases, only the presence and the expiry are looked at. Never parks.
  template <class Read>
  [[gnu::always_inline]] Plan apply(bool is_present, Read read) {
    admit();
    if (has_followers() || !leader_.is_blind() || !is_present) [[unlikely]]
      return apply_in_order(is_present ? read() : ValueView{});
    leader_.result = true;
    return {Plan::Action::kSet, leader_.value, &leader_, leader_.expiry};
  }

  /// Answers everybody with what `apply` found, after a CAS that won.
  void answer_applied() { answer_through(*last_); }

  /// Answers the sealed members with what `apply` found.
  void answer_sealed() { answer_through(*sealed_); }

  /// Answers the sealed members, all blind, as overwritten by another client.
  void answer_overwritten();

  /// Ends the leader's call without any effect: see `Write::needs_all_copies`.
  void defer_leader() {
    leader_.needs_all_copies = leader_.answered = true;
    leader_.result = false;
    leader_.failure = nullptr;
  }

  /// Fails everybody with the outcome of a CAS that is unknown.
  void fail_applied(const std::exception_ptr& failure);

 private:
  void admit() {
    if (waiting_ != nullptr && *waiting_ != nullptr) admit_waiting();
  }
  void admit_waiting();
  Plan apply_in_order(ValueView state);
  bool apply_one(Write& write, Plan& plan, const ValueView& state);
  static bool adopt(Write& write, Plan& plan, const Plan& computed);
  bool run_edit(Write& write, Plan& plan, const ValueView& state);
  void answer_through(const Write& final) {
    leader_.answered = true;
    if (&final != &leader_) answer_followers_through(final);
  }
  void answer_followers_through(const Write& final);

  Context& context_;
  Write& leader_;
  Write** waiting_;
  Write* sealed_ = &leader_;
  Write* last_ = &leader_;
};

}  // namespace pippin::kv
