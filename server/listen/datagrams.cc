#include "net/stack/headers.h"
#include "server/listen/listeners.h"
#include "server/memcached/session.h"

namespace pippin::serve {
namespace {

using net::stack::Big16;

/// What each of memcached's datagrams starts with.
struct Frame {
  Big16 request;
  Big16 part;
  Big16 parts;
  Big16 reserved;
};

/// Answers a batch of datagrams as one window, so that they share their round trips.
class DatagramBatch {
 public:
  DatagramBatch(Server& server, net::UdpSocket& socket) : server_{server}, socket_{socket} {}

  [[noreturn]] void run() {
    for (;;) {
      const std::span<net::Packet> batch = socket_.receive_packets(arrivals_);
      try {
        serve(batch);
      } catch (const Error&) {  // Not even an error reply fits. UDP allows dropping the batch.
        session_ = new_session();
      }
    }
  }

 private:
  static constexpr std::size_t kBatch = 64;
  static constexpr std::size_t kLongestPart = 1400 - sizeof(Frame);

  std::unique_ptr<memcached::Session> new_session() const {
    return std::make_unique<memcached::Session>(server_, memcached::Session::Transport::kDatagrams);
  }

  void serve(std::span<net::Packet> batch) {
    memcached::Session& session = *session_;
    more_parts_.clear();
    for (std::size_t i = 0; i < batch.size(); ++i) request_ends_[i] = take(batch[i]);
    while (session.done() != session.taken()) session.proceed();
    for (std::size_t i = 0, start = 0; i < batch.size(); ++i) {
      const std::size_t end = request_ends_[i] == 0 ? 0 : session.reply_end(request_ends_[i] - 1);
      answer(batch[i], session.replies.text().substr(start, end - start));
      start = end;
    }
    send(batch);
    session.replies.clear();
    session.forget_window();
  }

  /// Adds the packet's requests to the window, and returns the index just past them.
  std::size_t take(const net::Packet& packet) {
    const Bytes bytes = packet.bytes();
    if (bytes.size() < sizeof(Frame)) {
      ++server_.core_state().counters.malformed;
    } else if (load<Frame>(bytes.data()).parts.get() != 1) {
      session_->refuse_datagram();
    } else {
      session_->take_datagram(as_text(bytes.subspan(sizeof(Frame))));
    }
    return session_->taken();
  }

  /// The reply's first datagram reuses the request's packet, whose bytes are no longer needed.
  void answer(net::Packet& request, std::string_view reply) {
    if (reply.empty()) {
      request = {};
      return;
    }
    const Big16 number = load<Frame>(request.bytes().data()).request;
    const std::size_t parts = divide_up(reply.size(), kLongestPart);
    for (std::size_t part = 0; part < parts; ++part) {
      const std::string_view text = reply.substr(part * kLongestPart, kLongestPart);
      net::Packet& packet = part == 0 ? request : more_parts_.emplace_back();
      if (part != 0) packet.set_peer(request.peer());
      packet.resize(sizeof(Frame) + text.size());
      std::byte* const body = net::stack::write_fields(packet.bytes().data(), number, Big16{part},
                                                       Big16{parts}, Big16{});
      std::memcpy(body, text.data(), text.size());
    }
  }

  void send(std::span<net::Packet> batch) {
    const auto is_empty = [](const net::Packet& packet) { return packet.bytes().empty(); };
    send_all(batch.first(batch.size() - std::ranges::remove_if(batch, is_empty).size()));
    send_all(more_parts_);
  }

  void send_all(std::span<net::Packet> packets) {
    while (!packets.empty()) {
      try {
        return socket_.send_packets(packets);
      } catch (const Error&) {  // One peer is unreachable. Skip its packet, and send the rest.
        while (packets.size() > 1 && packets.front().bytes().empty()) packets = packets.subspan(1);
        packets = packets.subspan(1);
      }
    }
  }

  Server& server_;
  net::UdpSocket& socket_;
  std::unique_ptr<memcached::Session> session_ = new_session();
  std::vector<net::Packet> arrivals_ = std::vector<net::Packet>(kBatch);
  std::array<std::size_t, kBatch> request_ends_{};
  std::vector<net::Packet> more_parts_;
};

}  // namespace

void serve_datagrams(Server& server, net::UdpSocket& socket) {
  constexpr int kBatchFibers = 4;  // While one fiber waits for the store, the others go on.
  FiberGroup fibers{OnFailure::kCancelOthers};
  for (int i = 0; i < kBatchFibers; ++i)
    fibers.spawn({.name = "udp requests"}, [&] { DatagramBatch{server, socket}.run(); });
  fibers.join();
}

}  // namespace pippin::serve
