#pragma once

#include <optional>
#include <string>
#include <vector>

#include <pippin/rdma/options.h>

#include "net/channel.h"
#include "rdma/node_requests.h"
#include "sched/wait_list.h"

namespace pippin::rdma {

using Attach = FunctionRef<void(net::Channel&, const Membership&)>;

// The steps of joining a node. Their errors are worded for the user. Each parks, cancellably.

net::Channel dial_node(const std::string& url, const std::vector<net::Address>& addresses,
                       const Options& options);

/// Authenticates and joins; then `attach` does the fabric's own exchange with
/// `FabricServer::serve`.
Membership join_node(net::Channel& channel, const std::string& url, const Options& options,
                     Attach attach);

[[noreturn]] void report_lost_node(const std::string& url, const std::string& why);

/// Makes sure that the cores of a process all join the same run of a node.
class KnownInstance {
 public:
  void check(const Membership& membership);

 private:
  std::atomic<std::uint64_t> instance_ = 0;
};

/// A memory node in another process, reached over a control connection. The client is a member for
/// as long as that connection is open: when it closes, the node fences the client.
class RemoteNode final : public Node {
 public:
  /// Dials and joins.
  RemoteNode(runtime::Core& core, std::string url, const std::vector<net::Address>& addresses,
             const Options& options, Attach attach);

  const Membership& membership() const override { return membership_; }
  NodeReply ask(const NodeRequest& request) override;
  void check() const override;
  void leave() noexcept override;

  /// Sends a last request, which has no reply. It never parks, and may fail unnoticed.
  void tell(const NodeRequest& request) noexcept { channel_.try_to_send(request); }

 private:
  std::string url_;
  net::Channel channel_;
  Membership membership_;
  sched::LocalMutex one_request_;
  std::optional<runtime::Poller::Watch> hang_up_;
  std::string lost_because_;
};

}  // namespace pippin::rdma
