#pragma once

#include <bitset>
#include <vector>

#include "base/intrusive_list.h"
#include "kv/sync/policy.h"

namespace pippin::kv {

/// Keeps a core's transactions from competing with each other for contended keys.
///
/// A transaction waits here, holding nothing, until all its keys are free on this core. So a key's
/// queue on the node has one transaction of each core at most, and stays short however many fibers
/// there are. A transaction may pass those that wait before it, except for the oldest, so none
/// starves. Like any queue of the store, the gate only saves work: if one transaction keeps a key
/// for too long, the others go on.
class TurnGate {
 public:
  /// One transaction's claim on some keys. It lasts until the destructor.
  class Claim : public ListHook {
   public:
    /// Parks until the keys are free.
    Claim(TurnGate& gate, std::span<const std::uint64_t> hashes);
    ~Claim();

    bool has_waited() const { return waiter_ != nullptr; }

   private:
    friend TurnGate;

    TurnGate& gate_;
    std::vector<std::uint16_t> stripes_;
    sched::FiberState* waiter_ = nullptr;
    bool is_admitted_ = false;
  };

  /// `timeout` is that of the queues on the node, in which a holder of keys may be waiting.
  TurnGate(sched::Scheduler& scheduler, std::chrono::milliseconds timeout)
      : scheduler_{scheduler},
        longest_hold_{2 * std::min<std::chrono::milliseconds>(timeout, std::chrono::hours{1})} {}

 private:
  /// Keys are hashed to this many stripes.
  static constexpr std::size_t kStripes = 4096;

  void admit_waiters();
  bool try_to_admit(Claim& claim);
  Time earliest_hold_on(const Claim& claim) const;

  sched::Scheduler& scheduler_;
  Duration longest_hold_;
  std::vector<Time> held_since_;  // `kNever` for a free stripe. It is allocated on first use.
  std::bitset<kStripes> wanted_by_oldest_;
  IntrusiveList<Claim> waiting_;
};

/// A transaction's turns at its contended keys. The destructor gives them up, and may park.
class Turns {
 public:
  explicit Turns(TurnGate& gate) : gate_{gate} {}
  Turns(const Turns&) = delete;
  Turns& operator=(const Turns&) = delete;
  ~Turns();

  /// Names a key that the transaction will write. `node` must be the same on all clients for the
  /// memory node whose queues `policy` uses.
  void add(const Key& key, Policy& policy, std::uint64_t node = 0);

  /// Waits for the turns. All transactions do so in the same order, so there is no deadlock.
  void take();

 private:
  struct Wanted {
    Key key;
    Policy* policy;
    std::uint64_t node;
  };

  TurnGate& gate_;
  std::vector<Wanted> wanted_;
  std::optional<TurnGate::Claim> claim_;
  std::vector<std::unique_ptr<Turn>> turns_;
};

}  // namespace pippin::kv
