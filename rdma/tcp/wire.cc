#include "rdma/tcp/wire.h"

#include "net/handshake.h"

namespace pippin::rdma::tcp {

// Each side insists on its own TLS setting, so a man in the middle cannot downgrade the connection.
std::unique_ptr<net::Pipe> open_pipe(net::Channel& channel, net::Pipe::Side side,
                                     const Options& options) {
  const std::uint64_t wants_tls = options.tls ? 1 : 0;
  channel.send(wants_tls);
  if (channel.receive<std::uint64_t>() != wants_tls)
    fail(Errc::kDenied, "only one side has TLS; give --tls (Options::tls) to both, or to neither");
  if (!options.tls) return net::Pipe::in_the_clear(channel.stream().release());
  return net::Pipe::in_tls(channel.stream().release(), side, net::cluster_secret(options.secret),
                           channel.deadline());
}

}  // namespace pippin::rdma::tcp
