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

/// Writes to one key, the *members*, that one fiber, the *leader*, commits with a single CAS.
/// Without combining, the leader's own write is the only member.
///
/// For linearizability, a member's result may be based on a slot word only if the word was read
/// after the member began. So the list has two parts. The *sealed* members joined before the latest
/// read of the slot. The late joiners behind them are applied too, but their results count only if
/// the CAS succeeds, which proves that the word was still current.
class WriteBatch {
 public:
  /// What the key is to become.
  struct Plan {
    enum class Action {
      kNothing,  ///< The sealed members change nothing.
      kUndone,   ///< The sealed members set a key that is absent, and erase it again.
      /// Read the slot again: the record has expired, or late joiners erase a key that the batch
      /// would have created, which leaves no CAS to prove their results.
      kLookAgain,
      kSet,
      kErase,
    };

    Action action = Action::kNothing;
    std::string_view value{};  ///< Valid until the fiber parks.
    /// The member that supplied `value`; null if the value was computed.
    const Write* author = nullptr;
    Expiry expiry = 0;
    /// A write that only changes the expiry may use the reserve.
    Reserve reserve = Reserve::kKeep;
  };

  /// `waiting` is the list where other fibers leave their writes, or null. The destructor puts
  /// unanswered members back on that list.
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
  bool has_joiners() const { return leader_.next != nullptr; }

  /// Call before reading the slot, and before joining a queue.
  void seal() {
    admit();
    sealed_ = last_;
  }

  /// Seals all applied members. Call after a failed CAS, which read the slot after all of them
  /// began.
  void seal_applied() { sealed_ = last_; }

  bool sealed_are_blind() const;

  /// Applies the members in order to the key's current value, which `read` returns. If the leader
  /// is a blind write or an erase, only the presence and the expiry of that value are used. Never
  /// parks.
  template <class Read>
  [[gnu::always_inline]] Plan apply(bool is_present, Read read) {
    admit();
    if (has_joiners() || !leader_.is_blind() || !is_present) [[unlikely]]
      return apply_in_order(is_present ? read() : ValueView{});
    leader_.result = true;
    return {Plan::Action::kSet, leader_.value, &leader_, leader_.expiry};
  }

  /// Answers every member with its result from `apply`. Call after a successful CAS.
  void answer_applied() { answer_through(*last_); }

  /// Answers the sealed members with their results from `apply`.
  void answer_sealed() { answer_through(*sealed_); }

  /// Reports success to the sealed members, which must all be blind, because another client's write
  /// has absorbed them.
  void answer_overwritten();

  /// Ends the leader's call without any effect: see `Write::needs_all_copies`.
  void defer_leader() {
    leader_.needs_all_copies = leader_.answered = true;
    leader_.result = false;
    leader_.failure = nullptr;
  }

  /// Fails every member with `failure`. Call after a CAS whose outcome is unknown.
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
    if (&final != &leader_) answer_joiners_through(final);
  }
  void answer_joiners_through(const Write& final);

  Context& context_;
  Write& leader_;
  Write** waiting_;
  Write* sealed_ = &leader_;
  Write* last_ = &leader_;
};

}  // namespace pippin::kv
