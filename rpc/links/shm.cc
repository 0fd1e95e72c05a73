// A byte ring for each direction, in a file that the server passes over a local socket. The socket
// then serves to wake a sleeping side, and to tell each side when the other has closed.

#include <atomic>

#include "base/mapping.h"
#include "rdma/shm/fabric.h"
#include "rpc/links/socket_listener.h"

namespace pippin::rpc {
namespace {

/// Zeroed memory is a valid, empty ring.
struct ByteRing {
  static constexpr std::size_t kSize = 512 * kKiB;

  struct alignas(kCacheLine) End {
    std::atomic<std::uint64_t> position;
    /// Set to ask for a wake-up when the other end advances.
    alignas(kCacheLine) std::atomic<bool> may_sleep;
  };

  End writer;
  End reader;
  std::array<std::byte, kSize> bytes;
};

using ByteRings = std::array<ByteRing, 2>;

class ShmLink final : public Link, Polled {
 public:
  ShmLink(CoreContext& context, net::Socket socket, const FileDescriptor& file, Side side)
      : socket_{std::move(socket)},
        memory_{Mapping::of_file(file.get(), sizeof(ByteRings))},
        out_{(*reinterpret_cast<ByteRings*>(memory_.data()))[side == Side::kClient ? 0 : 1]},
        in_{(*reinterpret_cast<ByteRings*>(memory_.data()))[side == Side::kClient ? 1 : 0]},
        bell_{std::in_place, context.core().poller(), socket_.fd(),
              POLLIN,        runtime::Urgency::kSoon, [this] { answer_bell(); }} {
    context.watch(*this);
  }

  std::size_t copy_below() const override { return kKiB; }

  std::size_t send(Pieces pieces) override {
    const std::size_t most =
        std::min({room(), ByteRing::kSize - written_ % ByteRing::kSize, kBurst});
    if (most == 0) {
      wait(senders_);
      return 0;
    }
    const std::size_t sent = for_first(pieces, most, [this](Bytes part) {
      std::memcpy(&out_.bytes[written_ % ByteRing::kSize], part.data(), part.size());
      written_ += part.size();
    });
    move(out_.writer, written_, out_.reader);
    return sent;
  }

  void shut() noexcept override {
    bell_.reset();
    ::shutdown(socket_.fd(), SHUT_RDWR);
  }

  Bytes receive() override {
    move(in_.reader, read_, in_.writer);
    while (unread() == 0) wait(receivers_);
    const std::size_t offset = read_ % ByteRing::kSize;
    const std::size_t size = std::min({unread(), ByteRing::kSize - offset, kBurst});
    read_ += size;
    return {&in_.bytes[offset], size};
  }

 private:
  /// The most bytes handled per call, so that the reader can copy out while the writer copies in.
  static constexpr std::size_t kBurst = 64 * kKiB;

  std::size_t unread() const { return in_.writer.position - read_; }
  std::size_t room() const {
    return ByteRing::kSize - std::min(written_ - out_.reader.position, ByteRing::kSize);
  }

  // Publishes a new position, and wakes the peer if it may be asleep. Each side stores and then
  // loads, so either the peer sees the position before it sleeps, or this side sees `may_sleep`.
  void move(ByteRing::End& own, std::uint64_t position, ByteRing::End& other) {
    own.position = position;
    if (other.may_sleep && other.may_sleep.exchange(false)) {
      ::send(socket_.fd(), "!", 1, MSG_NOSIGNAL);
    }
  }

  void wait(sched::WaitQueue& queue) {
    static constexpr sched::WaitKind kPeer{"an RPC peer on shared memory", sched::Reach::kWorld};
    if (has_hung_up_) fail(Errc::kConnectionLost, "it closed the connection");
    queue.wait(kPeer, sched::kNever);
  }

  void answer_bell() {
    std::array<char, 256> rings;
    const long count = ::recv(socket_.fd(), rings.data(), rings.size(), 0);
    has_hung_up_ |= count == 0 || (count < 0 && errno != EAGAIN);
    poll();
  }

  bool poll() noexcept override {
    const bool may_receive = !receivers_.empty() && (unread() != 0 || has_hung_up_);
    const bool may_send = !senders_.empty() && (room() != 0 || has_hung_up_);
    if (may_receive) receivers_.wake_all();
    if (may_send) senders_.wake_all();
    return may_receive || may_send;
  }

  bool prepare_to_sleep() noexcept override {
    if (!receivers_.empty()) in_.reader.may_sleep = true;
    if (!senders_.empty()) out_.writer.may_sleep = true;
    return !poll();
  }

  net::Socket socket_;
  Mapping memory_;
  ByteRing& out_;
  ByteRing& in_;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
  bool has_hung_up_ = false;
  sched::WaitQueue senders_;
  sched::WaitQueue receivers_;
  std::optional<runtime::Poller::Watch> bell_;
};

net::Address local_address_of(const Endpoint& endpoint) {
  return rdma::shm::address_of(endpoint.place, "pippin-rpc", "an RPC server");
}

std::unique_ptr<Link> dial_shm(CoreContext& context, const Endpoint& endpoint) {
  net::Channel channel = connect_and_greet(std::array{local_address_of(endpoint)}, endpoint);
  const FileDescriptor file = channel.stream().receive_file(channel.deadline());
  return std::make_unique<ShmLink>(context, channel.stream().release(), file, Side::kClient);
}

std::unique_ptr<Listener> listen_on_shm(const Endpoint& endpoint) {
  return open_listener(
      local_address_of(endpoint), endpoint, [](CoreContext& context, net::Channel& channel) {
        const FileDescriptor file = rdma::shm::make_file(sizeof(ByteRings));
        channel.stream().send_file(file, channel.deadline());
        return std::make_unique<ShmLink>(context, channel.stream().release(), file, Side::kServer);
      });
}

}  // namespace

constinit const Transport kShmTransport{"shm", dial_shm, listen_on_shm};

}  // namespace pippin::rpc
