#include "rdma/node/remote_node.h"

#include <mutex>

#include "base/fail.h"
#include "net/handshake.h"

namespace pippin::rdma {

net::Channel dial_node(const std::string& url, const std::vector<net::Address>& addresses,
                       const Options& options) {
  try {
    return {net::Socket::connect(addresses, sched::after(Clock::now(), options.timeout)),
            options.timeout};
  } catch (const Error& error) {
    fail(Errc::kUnavailable,
         "no memory node answers at {0}: {1}; start one with: pippin memnode --listen {0} --memory "
         "SIZE",
         url, error.what());
  }
}

Membership join_node(net::Channel& channel, const std::string& url, const Options& options,
                     Attach attach) {
  try {
    net::greet_node(channel, net::cluster_secret(options.secret));
    const auto membership = channel.receive<Membership>();
    attach(channel, membership);
    return membership;
  } catch (const Error& error) {
    const bool silent = error.code() == Errc::kTimedOut || error.code() == Errc::kConnectionLost;
    fail(code_of(error), "cannot join the memory node at {}: {}{}", url, error.what(),
         silent ? "; check that pippin memnode runs there, and read its log" : "");
  }
}

void report_lost_node(const std::string& url, const std::string& why) {
  fail(Errc::kConnectionLost,
       "lost the memory node at {}: {}; check that it runs, then connect again", url, why);
}

void KnownInstance::check(const Membership& membership) {
  std::uint64_t known = 0;
  const std::uint64_t met = membership.node_instance;
  if (instance_.compare_exchange_strong(known, met) || known == met) return;
  fail(Errc::kConnectionLost, "it restarted while the cores were connecting");
}

RemoteNode::RemoteNode(runtime::Core& core, std::string url,
                       const std::vector<net::Address>& addresses, const Options& options,
                       Attach attach)
    : url_{std::move(url)},
      channel_{dial_node(url_, addresses, options)},
      membership_{join_node(channel_, url_, options, attach)},
      one_request_{core.scheduler()} {
  hang_up_.emplace(core.poller(), channel_.stream().fd(), POLLRDHUP, runtime::Urgency::kSoon,
                   [this] { lost_because_ = "it closed the connection"; });
}

NodeReply RemoteNode::ask(const NodeRequest& request) {
  // Block cancellation: an exchange that is cut short would leave its reply in the channel, where
  // the next request would read it.
  const Shield shield;
  const sched::PriorityBoost priority_boost{sched::Scheduler::here()};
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
  report_lost_node(url_, lost_because_);
}

void RemoteNode::leave() noexcept {
  if (lost_because_.empty()) lost_because_ = "the connection failed";
  hang_up_.reset();
  channel_.stream().shut_down();
}

}  // namespace pippin::rdma
