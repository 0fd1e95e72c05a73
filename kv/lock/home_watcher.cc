#include "kv/lock/home_watcher.h"

#include <pippin/rpc/serialize.h>

#include "base/hash.h"
#include "kv/lock/lock_queue.h"

namespace pippin::kv {
namespace {

/// How many tokens are set aside at a time. That is four seconds by the clock that they start from.
constexpr std::uint64_t kTokensAtOnce = std::uint64_t{1} << 32;

}  // namespace

HomeWatcher::HomeWatcher(cluster::Router& router, const LockOptions& options,
                         std::function<void(const LockHome&)> on_change)
    : router_{router},
      scheduler_{router.scheduler()},
      table_{options.table},
      lease_{options.lease},
      on_change_{std::move(on_change)} {
  check();
  scheduler_.spawn(fiber_, {sched::Role::kService}, [this] { watch(); })
      .set_name("lock table's home");
}

void HomeWatcher::stop() noexcept {
  scheduler_.cancel(fiber_);
  scheduler_.wait_for(fiber_);
}

void HomeWatcher::check_trust() const {
  if (scheduler_.now() >= trusted_until_)
    fail(Errc::kConnectionLost, "it cannot confirm which member has the lock table");
}

void HomeWatcher::check_grant(std::uint64_t token) {
  check_trust();
  highest_token_ = std::max(highest_token_, token);
  if (token >= home_.token_limit)
    fail(Errc::kConnectionLost, "it cannot set more fencing tokens aside for the lock table");
}

void HomeWatcher::await_check(cluster::RoutingTable::RetryDeadline& fail_over, Time deadline,
                              const std::string& why) {
  resting_.wake_one();
  router_.routes().wait_a_moment(
      fail_over, [&] { return why; }, deadline);
}

// A fail-over of another member may hold a check up. Frequent checks leave most of the lease for
// it.
void HomeWatcher::watch() {
  const sched::PriorityBoost priority_boost{scheduler_};
  for (;;) {
    resting_.wait_cancellably(scheduler_.now() + lease_ / LockQueues::kLooksPerLease);
    try {
      check();
    } catch (const Error&) {
      // The core's trust runs out by itself, and callers then report the cluster as unavailable.
    }
  }
}

void HomeWatcher::check() {
  for (;;) {
    const Time asked = scheduler_.now();
    const std::optional<Item> item = router_.get_item(table_);
    std::optional<LockHome> found;
    if (item) {
      if (!item->value.starts_with(static_cast<char>(LockHome::kVersion)))
        fail(Errc::kIncompatible,
             "the lock table {} has another format; use the release that created it",
             quote(table_));
      found = rpc::decode<LockHome>(std::as_bytes(std::span{item->value}));
      check_lease(table_, found->lease_ms, lease_);
    }
    LockHome next;
    if (!found || must_move(*found)) {
      next = next_home(found);
    } else {
      adopt(*found, asked);
      next = *found;
      next.is_settled |= scheduler_.now() >= opens_at_;
      if (highest_token_ >= next.token_limit) next.token_limit = highest_token_ + kTokensAtOnce;
      if (next == *found) return;
    }
    try {
      router_.write(item ? Operation::kCompareAndSet : Operation::kInsert, table_,
                    as_text(rpc::encode(next)), {}, item ? item->version : kAbsent);
    } catch (const Error& error) {
      if (error.code() != Errc::kOutcomeUnknown) throw;
    }
  }
}

// A rollback may have taken the key back to a home that was replaced since.
bool HomeWatcher::must_move(const LockHome& home) const {
  const cluster::Map& map = router_.routes().map();
  return map.version >= home.map_version && (!map.is_up(home.node) || map.losses != home.losses);
}

LockHome HomeWatcher::next_home(const std::optional<LockHome>& former) const {
  const cluster::Map& map = router_.routes().map();
  // The hash spreads a cluster's tables over its members.
  const cluster::Member& member =
      *std::ranges::max_element(map.members, {}, [this](const cluster::Member& each) {
        return std::tuple{each.is_up, !each.is_draining, hash_of(table_, each.instance)};
      });
  if (!member.is_up) fail(Errc::kUnavailable, "no member of the cluster is up");

  // The time in nanoseconds keeps tokens rising even if the cluster has lost the former home's key.
  const std::uint64_t first_token = std::max(
      static_cast<std::uint64_t>(router_.clock().now().count()), former ? former->token_limit : 0);
  return {.lease_ms = static_cast<std::uint32_t>(lease_.count()),
          .node = member.instance,
          .url = member.url,
          .first_token = first_token,
          .token_limit = first_token + kTokensAtOnce,
          .map_version = map.version,
          .losses = map.losses,
          .is_settled = !former && map.losses == 0};
}

void HomeWatcher::adopt(const LockHome& home, Time asked) {
  const Time now = scheduler_.now();
  const bool has_moved = home.first_token != home_.first_token;
  // A lease that has once been invalid must not become valid again.
  if (has_moved || now >= trusted_until_) on_change_(home);
  if (has_moved) opens_at_ = now + lease_;
  if (home.is_settled) opens_at_ = {};
  home_ = home;
  trusted_until_ = LockQueues::end_of_lease(asked, lease_);
}

}  // namespace pippin::kv
