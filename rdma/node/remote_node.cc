#include "rdma/node/remote_node.h"

#include <mutex>

#include "base/fail.h"
#include "rdma/node/handshake.h"

namespace pippin::rdma {
namespace {

net::Socket dial(runtime::Core& core, const std::string& url,
                 const std::vector<net::Address>& addresses, Duration timeout) {
  try {
    return net::Socket::connect(addresses, sched::after(core.now(), timeout));
  } catch (const Error& error) {
    fail(Errc::kUnavailable,
         "no memory node answers at {0}: {1}; start one with: pippin memnode --listen {0} --memory "
         "SIZE",
         url, error.what());
  }
}

}  // namespace

RemoteNode::RemoteNode(runtime::Core& core, std::string url,
                       const std::vector<net::Address>& addresses, const Options& options,
                       FunctionRef<void(Channel&, const Membership&)> attach)
    : url_{std::move(url)},
      channel_{dial(core, url_, addresses, options.timeout), options.timeout},
      one_request_{core.scheduler()} {
  try {
    greet_node(channel_, cluster_secret(options));
    membership_ = channel_.receive<Membership>();
    attach(channel_, membership_);
  } catch (const Error& error) {
    const bool silent = error.code() == Errc::kTimedOut || error.code() == Errc::kConnectionLost;
    fail(static_cast<Errc>(error.code().value()), "cannot join the memory node at {}: {}{}", url_,
         error.what(), silent ? "; check that pippin memnode runs there, and read its log" : "");
  }
  hang_up_.emplace(core.poller(), channel_.stream().fd(), POLLRDHUP, runtime::Urgency::kSoon,
                   [this] { lost_because_ = "it closed the connection"; });
}

NodeReply RemoteNode::ask(const NodeRequest& request) {
  // An exchange that was cut short would leave its reply for the next one.
  const Shield shield;
  const std::scoped_lock turn{one_request_};
  check();
  NodeReply reply;
  try {
    channel_.send(request);
    reply = channel_.receive<NodeReply>();
  } catch (const Error& error) {
    if (lost_because_.empty()) lost_because_ = error.what();
  }
  check();
  return reply;
}

void RemoteNode::check() const {
  if (lost_because_.empty()) [[likely]]
    return;
  fail(Errc::kConnectionLost,
       "lost the memory node at {}: {}; check that it runs, then connect again", url_,
       lost_because_);
}

void RemoteNode::leave() noexcept {
  if (lost_because_.empty()) lost_because_ = "the connection failed";
  hang_up_.reset();
  channel_.stream().shut_down();
}

}  // namespace pippin::rdma
