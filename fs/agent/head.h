#pragma once

#include <list>

#include "fs/agent/relay.h"

namespace pippin::fs {

/// The decisions of a chain's first link: sessions, leases, block reservations, and the order of
/// all clients' logs. Everything that matters is kept in the replicated `State`, so the next link
/// can take over. Calls park, and any call may be retried after `Errc::kUnavailable`.
class Head {
 public:
  Head(Replica& replica, Relay& relay, const ChainPeers& peers)
      : replica_{replica}, state_{replica.state()}, relay_{relay}, peers_{peers} {}

  SessionId admit(const Credentials& credentials);
  Recalls watch(const Watch& watch);
  Grant acquire(const Acquire& request);
  Allotment reserve(const Reserve& request);
  Usage usage(const rpc::Nothing& /*nothing*/);
  rpc::Nothing dismiss(const SessionId& session);

  /// Commits one range of a client's log. Ranges are applied in log order and once each, whatever
  /// order they arrive in. An invalid range ends the session.
  void publish(SessionId session, const Publish& segment, const std::shared_ptr<Payload>& payload);

  /// Call four times per lease time. Ends the sessions whose agents have been silent for two lease
  /// times.
  void tick();

 private:
  const SessionState& hear(SessionId session);
  void commit(SessionId session, decltype(Record::what) what,
              std::shared_ptr<Payload> payload = {});

  /// Null if the session can never lease the inode: it is gone, or is another session's orphan.
  const Inode* within_reach(SessionId session, InodeNumber number) const;
  bool is_in_the_way(const InodeLease& held, SessionId session, const Want& want) const;
  bool must_wait(const Acquire& request) const;
  std::vector<Release> recalls_for(SessionId session) const;

  Replica& replica_;
  State& state_;
  Relay& relay_;
  const ChainPeers& peers_;
  std::list<const Acquire*> waiting_;  // In order of arrival.
  std::map<SessionId, unsigned> silent_ticks_;
};

}  // namespace pippin::fs
