#pragma once

#include "fs/agent/head.h"

namespace pippin::fs {

/// An agent's way to the head, which may be itself. Calls park, and are repeated through any repair
/// of the chain, until they run out of patience.
class HeadLink {
 public:
  HeadLink(Head& own, ChainPeers& peers) : own_{own}, peers_{peers} {}

  /// Answers the other agents.
  void offer(rpc::Handlers& handlers);

  SessionId admit(const Credentials& credentials);
  Recalls watch(const Watch& watch);
  Grant acquire(const Acquire& request);
  Allotment reserve(const Reserve& request);
  Usage usage();
  void dismiss(SessionId session);
  void publish(SessionId session, const Publish& stretch, const std::shared_ptr<Payload>& payload);

  Duration lease() const { return peers_.lease(); }

  /// Whether what is published crosses a network.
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
