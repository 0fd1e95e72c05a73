#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/uio.h>

#include "rpc/frame.h"
#include "rpc/links/socket_listener.h"

namespace pippin::rpc {
namespace {

class TcpLink final : public Link {
 public:
  explicit TcpLink(net::Socket socket) : socket_{std::move(socket)} {
    // Limit the unsent data in the kernel: a small frame cannot overtake slices that are queued
    // there.
    socket_.set_option(IPPROTO_TCP, TCP_NOTSENT_LOWAT, kLargestSlice);
  }

  std::size_t copy_below() const override { return 2 * kKiB; }

  // Calls `sendmsg` directly. A reactor request would keep referring to the caller's memory while
  // it waits, which `Link::send` does not allow.
  std::size_t send(Pieces pieces) override {
    std::array<iovec, 256> vectors;
    const std::size_t count = std::min(pieces.size(), vectors.size());
    for (std::size_t i = 0; i < count; ++i) {
      vectors[i] = {const_cast<std::byte*>(pieces[i].data()), pieces[i].size()};
    }
    const msghdr message{nullptr, 0, vectors.data(), count, nullptr, 0, 0};
    const long sent = ::sendmsg(socket_.fd(), &message, MSG_NOSIGNAL);
    if (sent >= 0) return static_cast<std::size_t>(sent);
    if (errno != EAGAIN) fail(Errc::kConnectionLost, "{}", runtime::io_failure(errno));
    socket_.await_writable(sched::kNever);
    return 0;
  }

  void shut() noexcept override { ::shutdown(socket_.fd(), SHUT_RDWR); }

  Bytes receive() override {
    // After a slice, read little: another slice is likely to follow, and whatever part of it lands
    // in this buffer has to be copied again.
    const std::size_t wanted = std::exchange(after_slice_, false) ? kSmallestBuffer : wanted_;
    if (buffer_.bytes().size() != wanted) buffer_ = MessageBuffer{wanted};
    const std::size_t size = read(buffer_.bytes());
    // Adapt the buffer to the traffic, so that a quiet connection holds little memory.
    wanted_ = std::clamp(size == wanted       ? 4 * wanted
                         : size < wanted / 16 ? wanted / 2
                                              : wanted,
                         kSmallestBuffer, kLargestSmall);
    return buffer_.bytes().first(size);
  }

  std::size_t receive_slice(MutableBytes into) override {
    after_slice_ = true;
    return read(into);
  }

 private:
  static constexpr std::size_t kSmallestBuffer = 4 * kKiB;

  std::size_t read(MutableBytes into) {
    const std::size_t size = socket_.receive_some(into, sched::kNever);
    if (size == 0) fail(Errc::kConnectionLost, "it closed the connection");
    return size;
  }

  net::Socket socket_;
  MessageBuffer buffer_;
  std::size_t wanted_ = kSmallestBuffer;
  bool after_slice_ = false;
};

std::unique_ptr<Link> make_tcp_link(CoreContext& /*context*/, net::Channel& channel) {
  return std::make_unique<TcpLink>(channel.stream().release());
}

std::unique_ptr<Link> dial_tcp(CoreContext& context, const Endpoint& endpoint) {
  net::Channel channel = connect_and_greet(hosts_of(endpoint), endpoint);
  return make_tcp_link(context, channel);
}

std::unique_ptr<Listener> listen_on_tcp(const Endpoint& endpoint) {
  return open_listener(hosts_of(endpoint).front(), endpoint, make_tcp_link);
}

}  // namespace

constinit const Transport kTcpTransport{"tcp", dial_tcp, listen_on_tcp};

}  // namespace pippin::rpc
