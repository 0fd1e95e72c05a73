#include "kv/cluster/client/lock_records.h"

#include <mutex>

#include <pippin/rpc/serialize.h>
#include <pippin/size.h>

#include "kv/format/lock_record.h"
#include "runtime/backoff.h"
#include "sched/parallel_for.h"

namespace pippin::kv::cluster {
namespace {

/// Takes a claim of that version off its key, with the change or without.
bool release(Router& router, const Key& key, std::uint64_t version, const Claim& claim,
             const Claim::Change* change, bool replaces_void = true) {
  const bool is_present =
      change != nullptr ? change->value.has_value() : claim.old_version != kAbsent;
  if (!is_present) return router.swap(key, version, {nullptr, Reserve::kUse, replaces_void});
  const RecordContents contents =
      change != nullptr
          ? RecordContents{.key = key, .value = *change->value, .expiry = change->expiry}
          : RecordContents{.key = key,
                           .value = claim.old_value,
                           .expiry = claim.old_expiry,
                           .version = claim.old_version};
  return router.swap(key, version, {&contents, Reserve::kUse, replaces_void});
}

void finish_committed(Router& router, const Router::Stored& stored, const Claim& anchor) {
  do_together(router.scheduler(), anchor.changes.size(), [&](std::size_t i) {
    const Claim::Change& change = anchor.changes[i];
    if (change.key == anchor.anchor) return;
    const Key key = router.key_of(change.key);
    const Router::Stored met = router.peek(key);
    if (met.is_claim && Claim::in(met.value).run == anchor.run)
      release(router, key, met.version, {}, &change);
  });
  release(router, router.key_of(anchor.anchor), stored.version, anchor,
          anchor.change_of(anchor.anchor), /*replaces_void=*/stored.is_void);
}

/// What a key holds once no run does.
struct Outcome {
  Locker::Seen seen;

  /// If its claim is still in place for lack of memory: that error, and the claim's version.
  std::exception_ptr no_room{};
  std::uint64_t claim_version = kAbsent;
  bool is_committed_anchor = false;  ///< Then it has other keys' changes, and must stay.
};

/// Returns the error, if it is `Errc::kFull`.
std::exception_ptr unless_full(FunctionRef<void()> work) {
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    if (error.code() != Errc::kFull) throw;
    return std::current_exception();
  }
}

/// What `release` would leave.
Locker::Seen outcome_of(const Claim& claim, const Claim::Change* change, std::uint64_t version) {
  if (change == nullptr) return {claim.old_version, std::string{claim.old_value}, claim.old_expiry};
  return change->value ? Locker::Seen{version, std::string{*change->value}, change->expiry}
                       : Locker::Seen{};
}

std::optional<Outcome> try_to_resolve(Router& router, const Key& key, Manner manner) {
  constexpr unsigned kFewestDoublings = 4;
  constexpr unsigned kMostDoublings = 11;
  std::uint64_t awaited = 0;
  Time since{};
  for (unsigned tries = kFewestDoublings;; ++tries) {
    const Router::Stored met = router.peek(key);
    if (!met.is_claim) return Outcome{{met.version, met.value, met.expiry}};
    const Claim claim = Claim::in(met.value);
    const Key anchor_key = router.key_of(claim.anchor);
    const bool is_anchor = claim.anchor == key.text;
    const Router::Stored there = is_anchor ? met : router.peek(anchor_key);
    const Claim anchor = there.is_claim ? Claim::in(there.value, there.is_void) : Claim{};
    const bool is_aborted =
        !there.is_claim || anchor.run != claim.run || (there.is_void && anchor.changes.empty());
    const bool has_committed = !is_aborted && !anchor.changes.empty();
    if (is_aborted || has_committed) {
      const Claim::Change* const change = has_committed ? anchor.change_of(key.text) : nullptr;
      const std::exception_ptr no_room = unless_full([&] {
        if (has_committed && is_anchor) return finish_committed(router, there, anchor);
        release(router, key, met.version, claim, change);
      });
      // An anchor that is gone may have committed, unless the claim has outlasted it.
      const auto is_unchanged = [&] {
        const Router::Stored now = router.peek(key);
        return now.version == met.version && now.is_void == met.is_void;
      };
      if (no_room && is_unchanged()) {
        const Locker::Seen seen = outcome_of(claim, change, met.version);
        return Outcome{router.clock().has_passed(seen.expiry) ? Locker::Seen{} : seen, no_room,
                       met.version, has_committed && is_anchor};
      }
    } else if (manner == Manner::kGiveWay) {
      return std::nullopt;
    } else {
      if (std::exchange(awaited, claim.run) != claim.run) since = router.core().now();
      const bool is_overdue =
          router.core().now() - since >= std::chrono::milliseconds{claim.patience_ms};
      if (manner == Manner::kWait && !is_overdue) {
        runtime::back_off(router.core(), tries, kMostDoublings);
        continue;
      }
      if (unless_full([&] { release(router, anchor_key, there.version, anchor, nullptr); }))
        router.void_claim(anchor_key, there.version);
    }
    ++router.counters().intents_resolved;
  }
}

std::optional<Outcome> resolve_claims(Router& router, const Key& key, Manner manner) {
  for (;;) {
    try {
      return try_to_resolve(router, key, manner);
    } catch (const Error& error) {
      // That was another's claim, and the next look shows what has become of it.
      if (error.code() != Errc::kOutcomeUnknown) throw;
    }
  }
}

class ClaimLocker final : public Locker {
 public:
  ClaimLocker(Router& router, std::chrono::milliseconds patience)
      : router_{router}, patience_ms_{static_cast<std::uint32_t>(patience.count())} {}

  ~ClaimLocker() override {
    const Shield shield;
    try {
      let_go();
    } catch (const Error&) {
      // Whoever meets a claim that is left will take it off.
    }
  }

  std::optional<Seen> look(std::string_view key, Part /*part*/, Manner manner) override {
    return find_past_claims(router_, router_.key_of(key), manner);
  }

  std::optional<std::uint32_t> hold(std::string_view text, Manner manner,
                                    std::optional<std::uint64_t> expected, Seen* seen) override {
    std::unique_lock turn{anchoring_};
    if (is_lost_) return std::nullopt;
    if (!held_.empty()) turn.unlock();
    const auto number = static_cast<std::uint32_t>(held_.size());
    Held& held = held_.emplace_back(Held{router_.key_of(text)});
    is_lost_ |= number == 0;  // Until it is known to have its anchor.
    if (!place_claim(held, manner, expected, seen)) return std::nullopt;
    if (number == 0) is_lost_ = false;
    return number;
  }

  bool commit(std::span<const Change> changes) override {
    Held& anchor = held_.front();
    Claim decision = Claim::in(anchor.claim);
    // A run that changes nothing ends as if aborted, which proves that nobody else has aborted it.
    if (changes.empty()) return release_unchanged(anchor);

    for (const auto& [number, value, expiry] : changes)
      decision.changes.push_back({held_[number].key.text, value, expiry});
    std::ranges::sort(decision.changes, {}, &Claim::Change::key);
    if (decision.change_of(decision.anchor) != nullptr) decision.old_value = {};
    const std::uint64_t pending = anchor.version;
    std::string bytes = encode(decision);
    const std::uint64_t committed = new_version();
    is_in_doubt_ = true;
    const bool won = swap_in(anchor.key, pending, bytes, committed);
    is_in_doubt_ = false;
    if (won) anchor = {anchor.key, committed, std::move(bytes)};
    return won;
  }

 private:
  struct Held {
    Key key;
    std::uint64_t version = kAbsent;  ///< Of its claim, if that is in place or may be.
    std::string claim{};
  };

  static std::string encode(const Claim& claim) {
    if (const std::size_t size = rpc::encoded_size(claim); size > kMaxValueSize) {
      fail(Errc::kInvalidArgument,
           "in a cluster, what a transaction writes, and each value that it replaces, is limited "
           "to just under {}, and this has {}; split it",
           format_size(kMaxValueSize), format_size(size));
    }
    return std::string{as_text(rpc::encode(claim))};
  }

  /// The owner chooses it, so that it knows its claim even if it never hears the outcome.
  std::uint64_t new_version() { return router_.core().random().next() >> 11 | 1; }

  bool swap_in(const Key& key, std::uint64_t old, std::string_view claim, std::uint64_t version) {
    const RecordContents contents{
        .key = key, .value = claim, .kind = SlotWord::kClaim, .version = version};
    return router_.swap(key, old, {&contents, reserve});
  }

  bool place_claim(Held& held, Manner manner, std::optional<std::uint64_t> expected, Seen* seen) {
    for (;; held.version = kAbsent) {
      std::optional<Seen> old = clear_claims(router_, held.key, manner);
      if (!old || old->version != expected.value_or(old->version)) return false;
      held.claim = encode(
          {run_, patience_ms_, held_.front().key.text, old->version, old->expiry, old->value});
      held.version = new_version();
      try {
        if (!swap_in(held.key, old->version, held.claim, held.version)) continue;
      } catch (const Error& error) {
        if (error.code() != Errc::kOutcomeUnknown) throw;
        return false;  // A claim changes no value, so the next run can simply start over.
      }
      if (seen != nullptr) *seen = std::move(*old);
      return true;
    }
  }

  bool release_unchanged(Held& held) {
    try {
      const bool was_held = release(router_, held.key, held.version, Claim::in(held.claim), nullptr,
                                    /*replaces_void=*/false);
      held.version = kAbsent;
      return was_held;
    } catch (const Error& error) {
      if (error.code() != Errc::kOutcomeUnknown) throw;
      return false;
    }
  }

  void let_go() {
    if (held_.empty() || held_.front().claim.empty()) return;
    if (is_in_doubt_) {
      for (const Held& held : held_) find_past_claims(router_, held.key, Manner::kAbort);
      return;
    }
    const Claim anchor = Claim::in(held_.front().claim);
    const auto release_one = [&](const Held& held) {
      if (held.version == kAbsent) return;
      // An anchor that was made void after the commit is left to whoever meets it.
      release(router_, held.key, held.version, Claim::in(held.claim),
              anchor.change_of(held.key.text), /*replaces_void=*/anchor.changes.empty());
    };
    do_together(router_.scheduler(), held_.size() - 1,
                [&](std::size_t i) { release_one(held_[i + 1]); });
    release_one(held_.front());
  }

  Router& router_;
  std::uint32_t patience_ms_;
  std::uint64_t run_ = router_.core().random().next();
  sched::Turnstile anchoring_{router_.scheduler()};
  bool is_lost_ = false;
  bool is_in_doubt_ = false;
  std::deque<Held> held_;  // The first is the anchor.
};

}  // namespace

std::optional<Locker::Seen> find_past_claims(Router& router, const Key& key, Manner manner) {
  std::optional<Outcome> outcome = resolve_claims(router, key, manner);
  return outcome ? std::optional{std::move(outcome->seen)} : std::nullopt;
}

std::optional<Locker::Seen> clear_claims(Router& router, const Key& key, Manner manner) {
  std::optional<Outcome> outcome = resolve_claims(router, key, manner);
  if (outcome && outcome->no_room) std::rethrow_exception(outcome->no_room);
  return outcome ? std::optional{std::move(outcome->seen)} : std::nullopt;
}

std::optional<bool> clear_claims_or_erase(Router& router, const Key& key) {
  const Outcome outcome = resolve_claims(router, key, Manner::kWait).value();
  if (outcome.is_committed_anchor) {
    if (outcome.seen.version == kAbsent) return false;
    return router.void_claim(key, outcome.claim_version) ? std::optional{true} : std::nullopt;
  }
  if (!outcome.no_room || !router.swap(key, outcome.claim_version, {.replaces_void = true}))
    return std::nullopt;
  return outcome.seen.version != kAbsent;
}

void ClaimsOfSnapshot::resolve(
    FunctionRef<void(std::string_view, std::string_view, Expiry)> take) const {
  std::map<std::string_view, Claim> all;
  for (const auto& [key, stored] : claims_)
    all.emplace(key, Claim::in(stored.first, stored.second));
  for (const auto& [key, claim] : all) {
    const auto anchor = all.find(claim.anchor);
    const bool has_anchor = anchor != all.end() && anchor->second.run == claim.run;
    const Locker::Seen seen =
        outcome_of(claim, has_anchor ? anchor->second.change_of(key) : nullptr, 1);
    if (seen.version != kAbsent) take(key, seen.value, seen.expiry);
  }
}

std::unique_ptr<Locker> open_claim_locker(Router& router, std::chrono::milliseconds patience) {
  return std::make_unique<ClaimLocker>(router, patience);
}

}  // namespace pippin::kv::cluster
