#pragma once

#include <list>

#include "fs/agent/relay.h"

namespace pippin::fs {

/// What the first link of a chain decides: sessions, leases, stock, and the order of all logs. It
/// keeps nothing that matters beside the state, so the next link can take over. Calls park, and any
/// may be repeated after `Errc::kUnavailable`.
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

  /// Takes the stretches of a log in their order, whatever order they come in, and each once. One
  /// that is invalid ends the session.
  void publish(SessionId session, const Publish& stretch, const std::shared_ptr<Payload>& payload);

  /// Call four times a lease. Ends the sessions whose agents have been silent for two leases.
  void tick();

 private:
  const SessionState& hear(SessionId session);
  void commit(SessionId session, decltype(Record::what) what,
              std::shared_ptr<Payload> payload = {});

  /// Null if the session may never have it.
  const Inode* within_reach(SessionId session, InodeNumber number) const;
  bool is_in_the_way(const InodeLease& held, SessionId session, const Want& want) const;
  bool must_wait(const Acquire& request) const;
  std::vector<Release> recalls_for(SessionId session) const;

  Replica& replica_;
  State& state_;
  Relay& relay_;
  const ChainPeers& peers_;
  std::list<const Acquire*> waiting_;  // In the order of their coming.
  std::map<SessionId, unsigned> silent_ticks_;
};

}  // namespace pippin::fs
