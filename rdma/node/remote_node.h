#pragma once

#include <optional>
#include <string>
#include <vector>

#include <pippin/rdma/options.h>

#include "rdma/node/channel.h"
#include "rdma/node/requests.h"
#include "sched/wait_list.h"

namespace pippin::rdma {

/// A memory node in another process, reached over a control connection. The connection is the
/// membership: the node fences the client when it closes.
class RemoteNode final : public Node {
 public:
  /// Connects, authenticates and joins; then `attach` does the fabric's own exchange with the
  /// node's `Exporter::grant`. Parks, cancellably.
  RemoteNode(runtime::Core& core, std::string url, const std::vector<net::Address>& addresses,
             const Options& options, FunctionRef<void(Channel&, const Membership&)> attach);

  const Membership& membership() const override { return membership_; }
  NodeReply ask(const NodeRequest& request) override;
  void check() const override;
  void leave() noexcept override;

 private:
  std::string url_;
  Channel channel_;
  Membership membership_;
  sched::Turnstile one_request_;
  std::optional<runtime::Poller::Watch> hang_up_;
  std::string lost_because_;
};

}  // namespace pippin::rdma
