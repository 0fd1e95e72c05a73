#include "fs/agent/head_link.h"

namespace pippin::fs {
namespace {

struct Submission {
  SessionId session = 0;
  Publish segment;
  Payload::Wire payload;
};

const rpc::Method<Credentials, SessionId> kHeadAdmit{"fs.head.admit"};
const rpc::Method<Watch, Recalls> kHeadWatch{"fs.head.watch"};
const rpc::Method<Acquire, Grant> kHeadAcquire{"fs.head.acquire"};
const rpc::Method<Reserve, Allotment> kHeadReserve{"fs.head.reserve"};
const rpc::Method<rpc::Nothing, Usage> kHeadUsage{"fs.head.usage"};
const rpc::Method<SessionId> kHeadDismiss{"fs.head.dismiss"};
const rpc::Method<Submission> kHeadPublish{"fs.head.publish"};

}  // namespace

void HeadLink::offer(rpc::Handlers& handlers) {
  const auto pass_on = [&]<class Request, class Response>(
                           const rpc::Method<Request, Response>& method,
                           Response (Head::*answer)(const Request&)) {
    handlers.on(method, [this, answer](const Request& request) { return (own_.*answer)(request); });
  };
  pass_on(kHeadAdmit, &Head::admit);
  pass_on(kHeadWatch, &Head::watch);
  pass_on(kHeadAcquire, &Head::acquire);
  pass_on(kHeadReserve, &Head::reserve);
  pass_on(kHeadUsage, &Head::usage);
  pass_on(kHeadDismiss, &Head::dismiss);
  handlers.on(kHeadPublish, [this](const Submission& each) {
    own_.publish(each.session, each.segment, std::make_shared<Payload>(each.payload));
  });
}

template <class Here, class There>
auto HeadLink::ask(Here here, There there) {
  std::optional<Time> deadline;
  for (;; sleep_for(std::min<Duration>(lease() / 64, std::chrono::milliseconds{50}))) {
    try {
      return peers_.place() == 0U ? here() : there(std::string{peers_.chain().links.front().url});
    } catch (const Error& error) {
      const auto code = error.code();
      if (code != Errc::kUnavailable && code != Errc::kConnectionLost && code != Errc::kTimedOut)
        throw;
      if (!deadline) deadline = Clock::now() + kLeasesToWait * lease();
      if (Clock::now() < *deadline) continue;
      fail(Errc::kUnavailable, "the chain has not served for {} leases: {}", kLeasesToWait,
           error.what());
    }
  }
}

template <class Request, class Response>
Response HeadLink::ask(const rpc::Method<Request, Response>& method,
                       Response (Head::*answer)(const Request&), const Request& request) {
  return ask([&] { return (own_.*answer)(request); },
             [&](const std::string& url) { return peers_.call(url, method, request); });
}

SessionId HeadLink::admit(const Credentials& credentials) {
  return ask(kHeadAdmit, &Head::admit, credentials);
}
Recalls HeadLink::watch(const Watch& watch) { return ask(kHeadWatch, &Head::watch, watch); }
Grant HeadLink::acquire(const Acquire& request) {
  return ask(kHeadAcquire, &Head::acquire, request);
}
Allotment HeadLink::reserve(const Reserve& request) {
  return ask(kHeadReserve, &Head::reserve, request);
}
Usage HeadLink::usage() { return ask(kHeadUsage, &Head::usage, {}); }
void HeadLink::dismiss(SessionId session) { ask(kHeadDismiss, &Head::dismiss, session); }

void HeadLink::publish(SessionId session, const Publish& segment,
                       const std::shared_ptr<Payload>& payload) {
  ask([&] { own_.publish(session, segment, payload); },
      [&](const std::string& url) {
        peers_.call(url, kHeadPublish, Submission{session, segment, payload->wire()});
      });
}

}  // namespace pippin::fs
