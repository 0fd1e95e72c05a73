// A memory node's side of a control connection takes any bytes: it answers or throws `Error`, and
// hands out nothing beyond its region.

#include <sys/socket.h>

#include <cstdlib>

#include "net/handshake.h"
#include "rdma/node/node_state.h"
#include "tests/support/stepper.h"

namespace {

using namespace pippin;  // NOLINT(google-build-using-namespace)

void serve(net::Channel& channel) {
  struct Host : rdma::NodeState::Host {
    void zero(rdma::Extent extent) override {
      if (extent.size > kMiB || extent.start.offset > kMiB - extent.size) std::abort();
    }
    void release(rdma::Extent extent) override { zero(extent); }
  } host;
  rdma::NodeState node_state{host, 1, kMiB, 4};
  const rdma::ClientId client = node_state.join(net::greet_client(channel, "")).client;
  for (;;) {
    const rdma::Extent extent =
        node_state.answer(client, channel.receive<rdma::NodeRequest>()).extent;
    if (extent.size > kMiB || extent.start.offset > kMiB - extent.size) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) != 0) std::abort();
  const FileDescriptor peer{ends[1]};
  ::send(peer.get(), data, size, 0);
  ::shutdown(peer.get(), SHUT_WR);
  test::Stepper{1, 0}.run([&] {
    net::Channel channel{net::Socket{FileDescriptor{ends[0]}}, std::chrono::seconds{1}};
    try {
      serve(channel);
    } catch (const Error& error) {
      channel.refuse(error);
    }
  });
  return 0;
}
