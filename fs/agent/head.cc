#include "fs/agent/head.h"

#include <pippin/runtime/runtime.h>

#include "base/scope_guard.h"

namespace pippin::fs {
namespace {

constexpr std::size_t kMostSessions = 1024;

const InodeLease* lease_of(const Inode& inode, SessionId session) {
  const auto found = std::ranges::find(inode.holders, session, &InodeLease::session);
  return found != inode.holders.end() ? &*found : nullptr;
}

}  // namespace

const SessionState& Head::hear(SessionId session) {
  relay_.check_leading();
  silent_ticks_.erase(session);
  return state_.session(session);
}

void Head::commit(SessionId session, decltype(Record::what) what,
                  std::shared_ptr<Payload> payload) {
  relay_.commit({session, random_word() | 2, std::move(what)}, std::move(payload));
}

SessionId Head::admit(const Credentials& credentials) {
  relay_.check_leading();
  if (state_.sessions().size() == kMostSessions)
    fail(Errc::kFull, "the file system has its limit of {} clients", kMostSessions);
  SessionId id = State::kFree;
  while (id <= State::kInUse || state_.sessions().contains(id))
    id = static_cast<SessionId>(random_word());
  commit(id, Admit{credentials});
  return id;
}

rpc::Nothing Head::dismiss(const SessionId& session) {
  commit(session, Dismiss{});
  return {};
}

const Inode* Head::within_reach(SessionId session, InodeNumber number) const {
  const Inode* const inode = state_.find(number);
  const bool is_anothers_orphan =
      inode != nullptr && inode->attributes.links == 0 && lease_of(*inode, session) == nullptr;
  return is_anothers_orphan ? nullptr : inode;
}

bool Head::is_in_the_way(const InodeLease& held, SessionId session, const Want& want) const {
  return held.session != session && (held.writes || want.writes) &&
         state_.sessions().contains(held.session);
}

bool Head::must_wait(const Acquire& request) const {
  bool was_granted = false;
  for (const Want& want : request.wants) {
    const Inode* const inode = within_reach(request.session, want.inode);
    if (inode == nullptr) continue;
    for (const InodeLease& held : inode->holders) {
      if (is_in_the_way(held, request.session, want)) return true;
      was_granted |= held.session == request.session && held.token != want.token;
    }
  }
  // This request was granted before, but the response was lost. Queuing it would deadlock: earlier
  // requests may be waiting for a lease that the client does not know it has.
  if (was_granted) return false;
  const auto clashes = [&](const Want& theirs) {
    return std::ranges::any_of(request.wants, [&](const Want& own) {
      return own.inode == theirs.inode && (own.writes || theirs.writes);
    });
  };
  return std::any_of(
      waiting_.begin(), std::ranges::find(waiting_, &request), [&](const Acquire* earlier) {
        return earlier->session != request.session && std::ranges::any_of(earlier->wants, clashes);
      });
}

Grant Head::acquire(const Acquire& request) {
  {
    waiting_.emplace_back(&request);
    const ScopeGuard leave{[&] {
      waiting_.remove(&request);
      relay_.announce();
    }};
    relay_.announce();
    for (hear(request.session); must_wait(request); state_.session(request.session)) {
      relay_.await_news();
      relay_.check_leading();
    }
  }
  Lend lend;
  Grant grant;
  const std::uint64_t token = random_word() | 2;
  for (const Want& want : request.wants) {
    const Inode* const inode = within_reach(request.session, want.inode);
    const InodeLease* const held = inode != nullptr ? lease_of(*inode, request.session) : nullptr;
    if (inode == nullptr ||
        (held != nullptr && held->token == want.token && (held->writes || !want.writes)))
      continue;
    // Never downgrade a write lease: the client's log may have unpublished changes that need it.
    const bool writes = want.writes || (held != nullptr && held->writes);
    lend.leases.emplace_back(want).writes = writes;
    grant.emplace_back(inode->image(want.inode)).holders = {{request.session, writes, token}};
  }
  relay_.commit({request.session, token, std::move(lend)});
  return grant;
}

std::vector<Release> Head::recalls_for(SessionId session) const {
  std::vector<Release> recalls;
  for (const Acquire* const request : waiting_) {
    for (const Want& want : request->wants) {
      const Inode* const inode = within_reach(request->session, want.inode);
      const InodeLease* const held = inode != nullptr ? lease_of(*inode, session) : nullptr;
      if (held != nullptr && is_in_the_way(*held, request->session, want))
        recalls.push_back({want.inode, held->token});
    }
  }
  return recalls;
}

Recalls Head::watch(const Watch& watch) {
  hear(watch.session);
  if (watch.renews) commit(watch.session, Heartbeat{});
  for (const Time deadline = Clock::now() + peers_.lease() / 4;; relay_.await_news(deadline)) {
    hear(watch.session);
    Recalls recalls{recalls_for(watch.session)};
    if (watch.renews || !recalls.leases.empty() || Clock::now() >= deadline) return recalls;
  }
}

Allotment Head::reserve(const Reserve& request) {
  hear(request.session);
  // Grants shrink as free space does, so that little is reserved but unused when space runs out.
  const auto share_of = [this](std::uint64_t left) {
    return left / (8 * state_.sessions().size());
  };
  Allotment allotment;
  if (request.least_blocks <= state_.free_blocks()) {
    const std::uint64_t share =
        std::min<std::uint64_t>(request.blocks, share_of(state_.free_blocks()));
    allotment.runs =
        state_.find_free(std::max(request.least_blocks, static_cast<std::uint32_t>(share)));
  }
  std::uint64_t promised = state_.weight();
  for (const auto& [id, session] : state_.sessions()) promised += session.credit;
  const std::uint64_t left =
      replica_.label().weight_limit() - std::min(promised, replica_.label().weight_limit());
  allotment.credit = static_cast<std::uint32_t>(
      std::min<std::uint64_t>({request.credit, left, std::max(share_of(left), kKiB)}));
  commit(request.session, allotment);
  return allotment;
}

Usage Head::usage(const rpc::Nothing& /*nothing*/) {
  constexpr std::size_t kUsualWeight = Inode::kBareWeight + 2 * Inode::kNameWeight;
  relay_.check_leading();
  const std::uint64_t limit = replica_.label().weight_limit();
  return {replica_.label().blocks * kBlockSize, state_.free_blocks() * kBlockSize,
          state_.inodes().size(), (limit - std::min(limit, state_.weight())) / kUsualWeight};
}

void Head::publish(SessionId session, const Publish& segment,
                   const std::shared_ptr<Payload>& payload) {
  while (hear(session).position < segment.start) relay_.await_news();
  // The range is a duplicate, but may not be on every link's disk yet. Committing an empty record
  // waits until it is.
  if (state_.session(session).position > segment.start) return commit(session, Lend{});
  std::exception_ptr rejection;
  try {
    return commit(session, segment, payload);
  } catch (const Error& error) {
    if (error.code() != Errc::kDenied) throw;
    rejection = std::current_exception();
  }
  dismiss(session);
  std::rethrow_exception(rejection);
}

// Counts ticks instead of time, so that a head that has itself stalled ends no session for that.
void Head::tick() {
  constexpr unsigned kTicksOfSilence = 8;
  if (!relay_.is_leading()) return silent_ticks_.clear();
  for (const auto& [id, session] : state_.sessions()) ++silent_ticks_[id];
  for (;;) {
    const auto silent = std::ranges::find_if(
        silent_ticks_, [](const auto& each) { return each.second > kTicksOfSilence; });
    if (silent == silent_ticks_.end()) return;
    dismiss(SessionId{silent_ticks_.extract(silent).key()});
  }
}

}  // namespace pippin::fs
