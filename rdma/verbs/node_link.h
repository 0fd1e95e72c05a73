#pragma once

#include <memory>

#include "rdma/verbs/datagrams.h"
#include "rdma/verbs/send_queue.h"

namespace pippin::rdma::verbs {

/// A core's reliable connection to one memory node. The core's stores, locks and raw verbs on that
/// node share it if their options agree, though each is a client of its own.
class NodeLink {
 public:
  /// Stands for the core's link to a node while a client joins that node.
  class Claim {
   public:
    /// Parks, cancellably, while another fiber is making such a link.
    Claim(runtime::Core& core, const Membership& membership, const Options& options);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    /// The link that the client may share, if there is one that works.
    const std::shared_ptr<NodeLink>& existing() const { return existing_; }

    /// Lets later clients share a new link.
    void offer(const std::shared_ptr<NodeLink>& made);

   private:
    struct Entry;

    std::shared_ptr<Entry> entry_;
    std::shared_ptr<NodeLink> existing_;
  };

  /// Connects a new queue pair, as the node at `url` has invited. Parks, cancellably.
  NodeLink(runtime::Core& core, const Invitation& invitation, ClientId self,
           std::span<const Source> sources, const Options& options, const std::string& url);

  const Token& token() const { return token_; }
  const std::shared_ptr<CorePort>& port() const { return port_; }
  const Path& path() const { return path_; }
  SendQueue& verbs() { return verbs_; }

 private:
  Token token_;
  Link link_;
  std::shared_ptr<CorePort> port_;
  Admission admission_;
  SendQueue verbs_;
  Path path_;
};

}  // namespace pippin::rdma::verbs
