#include "kv/txn/turns.h"

#include <algorithm>

namespace pippin::kv {

TurnGate::Claim::Claim(TurnGate& gate, std::span<const std::uint64_t> hashes) : gate_{gate} {
  for (const std::uint64_t hash : hashes)
    stripes_.push_back(static_cast<std::uint16_t>((hash >> 16) % kStripes));
  gate.held_since_.resize(kStripes, sched::kNever);
  if (gate.try_to_admit(*this)) return;

  sched::Scheduler& scheduler = gate.scheduler_;
  waiter_ = &scheduler.current();
  const bool is_oldest = gate.waiting_.empty();
  gate.waiting_.push_back(*this);
  if (is_oldest) gate.admit_waiters();
  while (!is_admitted_) {
    const Time now = scheduler.now();
    const Time deadline =
        sched::after(std::min(now, gate.earliest_hold_on(*this)), gate.longest_hold_);
    if (now >= deadline) {
      unlink();
      gate.admit_waiters();
      return;
    }
    scheduler.park_until(deadline);
  }
}

TurnGate::Claim::~Claim() {
  if (!is_admitted_) return;
  for (const std::uint16_t stripe : stripes_) gate_.held_since_[stripe] = sched::kNever;
  if (!gate_.waiting_.empty()) gate_.admit_waiters();
}

// Only the first waiters are considered, so that a long line costs each release little.
void TurnGate::admit_waiters() {
  constexpr int kMostPassed = 64;
  wanted_by_oldest_.reset();
  int passed = 0;
  for (auto next = waiting_.begin(); next != waiting_.end() && passed < kMostPassed;) {
    Claim& claim = *next++;
    if (try_to_admit(claim)) {
      claim.unlink();
      scheduler_.unpark_boosted(*claim.waiter_);
    } else if (passed++ == 0) {
      for (const std::uint16_t stripe : claim.stripes_) wanted_by_oldest_.set(stripe);
    }
  }
}

bool TurnGate::try_to_admit(Claim& claim) {
  claim.is_admitted_ = std::ranges::all_of(claim.stripes_, [this](std::uint16_t stripe) {
    return held_since_[stripe] == sched::kNever && !wanted_by_oldest_[stripe];
  });
  if (!claim.is_admitted_) return false;
  const Time now = scheduler_.now();
  for (const std::uint16_t stripe : claim.stripes_) held_since_[stripe] = now;
  return true;
}

Time TurnGate::earliest_hold_on(const Claim& claim) const {
  Time earliest = sched::kNever;
  for (const std::uint16_t stripe : claim.stripes_)
    earliest = std::min(earliest, held_since_[stripe]);
  return earliest;
}

// Releasing a turn can wait for other members of its queue, and an earlier turn's queue may hold a
// transaction that needs a later key. So the turns go in reverse order.
Turns::~Turns() {
  while (!turns_.empty()) turns_.pop_back();
}

void Turns::add(const Key& key, Policy& policy, std::uint64_t node) {
  if (!policy.starts_optimistically(key)) wanted_.push_back({key, &policy, node});
}

void Turns::take() {
  if (wanted_.empty()) return;
  std::ranges::sort(wanted_, {}, [](const Wanted& one) {
    return std::pair{one.node, one.key.hash};
  });
  std::vector<std::uint64_t> hashes;
  hashes.reserve(wanted_.size());
  for (const Wanted& one : wanted_) hashes.push_back(one.key.hash);
  claim_.emplace(gate_, hashes);

  const Wanted* last = nullptr;
  for (const Wanted& one : wanted_) {
    // The key's queue cannot see the company that the transaction has had on its own core.
    if (claim_->has_waited()) one.policy->note_conflict(one.key);
    const Key* const held = last != nullptr && last->node == one.node ? &last->key : nullptr;
    if (std::unique_ptr<Turn> turn = one.policy->take_turn(one.key, held)) {
      turns_.push_back(std::move(turn));
      last = &one;
    }
  }
}

}  // namespace pippin::kv
