#include "rpc/transport.h"

#include "base/fail.h"
#include "base/text.h"
#include "net/handshake.h"
#include "rdma/fabric.h"
#include "runtime/simulation.h"

namespace pippin::rpc {

Endpoint::Endpoint(std::string_view text, rdma::Options settings) : options{std::move(settings)} {
  const Url parts = Url::parse(text);
  for (const Transport* each : {&kTcpTransport, &kShmTransport, &kVerbsTransport, &kSimTransport}) {
    if (each->scheme == parts.scheme) transport = each;
  }
  if (transport == nullptr) {
    fail(Errc::kInvalidArgument,
         "{} is not the URL of an RPC server; write tcp://HOST:PORT, shm://NAME, "
         "verbs://HOST:PORT or sim://NAME",
         quote(text));
  }
  if (options.tls && transport == &kTcpTransport) {
    fail(Errc::kInvalidArgument,
         "calls over tcp cannot be encrypted; leave out --tls (Options::tls), and use a private "
         "network or a tunnel");
  }
  place = parts.place;
  runtime::Core::here().scheduler().check_may_park();
  rdma::check_can_open(parts, options);
  options.secret = net::cluster_secret(options.secret);
}

}  // namespace pippin::rpc
