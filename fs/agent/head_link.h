#pragma once

#include "fs/agent/head.h"

namespace pippin::fs {

/// An agent's proxy for the head, which may be the agent itself. Calls park, and are retried while
/// the chain is being repaired, for up to `kLeasesToWait` lease times.
class HeadLink {
 public:
  HeadLink(Head& own, ChainPeers& peers) : own_{own}, peers_{peers} {}

  /// Registers the handlers through which other agents call this agent's `Head`.
  void offer(rpc::Handlers& handlers);

  SessionId admit(const Credentials& credentials);
  Recalls watch(const Watch& watch);
  Grant acquire(const Acquire& request);
  Allotment reserve(const Reserve& request);
  Usage usage();
  void dismiss(SessionId session);
  void publish(SessionId session, const Publish& segment, const std::shared_ptr<Payload>& payload);

  Duration lease() const { return peers_.lease(); }

  /// Whether this agent is the chain's only link, so that published data crosses no network.
  bool is_alone() const { return peers_.chain().links.size() == 1 && peers_.place() == 0U; }

 private:
  template <class Here, class There>
  auto ask(Here here, There there);
  template <class Request, class Response>
  Response ask(const rpc::Method<Request, Response>& method,
               Response (Head::*answer)(const Request&), const Request& request);

  Head& own_;
  ChainPeers& peers_;
};

}  // namespace pippin::fs
