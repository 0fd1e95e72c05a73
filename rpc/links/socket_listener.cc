#include "rpc/links/socket_listener.h"

#include "net/handshake.h"

namespace pippin::rpc {
namespace {

struct Welcome {
  static Welcome to(const Transport& transport) {
    Welcome welcome;
    transport.scheme.copy(welcome.scheme.data(), welcome.scheme.size() - 1);
    return welcome;
  }

  std::array<char, 4> magic{'P', 'R', 'P', 'C'};
  std::uint32_t version = 1;
  std::array<char, 12> scheme{};
};

void check_welcome(net::Channel& channel, const Transport& transport) {
  const Welcome ours = Welcome::to(transport);
  Welcome theirs{.magic = {}};
  try {
    theirs = channel.receive<Welcome>();
  } catch (const Error& error) {
    if (error.code() != Errc::kIncompatible) throw;
  }
  if (theirs.magic != ours.magic) {
    fail(Errc::kIncompatible, "it is no RPC server, but perhaps a memory node; check the address");
  }
  if (theirs.version != ours.version) {
    fail(Errc::kIncompatible, "it speaks version {} of the RPC protocol, and this side version {}",
         theirs.version, ours.version);
  }
  if (theirs.scheme != ours.scheme) {
    theirs.scheme.back() = '\0';
    fail(Errc::kIncompatible, "it serves the transport {}; change the URL",
         quote(theirs.scheme.data()));
  }
}

struct ListenerSettings {
  Endpoint endpoint;
  Upgrade upgrade;
};

class IncomingSocket final : public IncomingConnection {
 public:
  IncomingSocket(net::Socket socket, std::shared_ptr<const ListenerSettings> settings)
      : channel_{std::move(socket), settings->endpoint.options.timeout},
        settings_{std::move(settings)} {}

  std::unique_ptr<Link> admit(CoreContext& context) override {
    try {
      net::greet_client(channel_, settings_->endpoint.options.secret);
      channel_.send(Welcome::to(*settings_->endpoint.transport));
      return settings_->upgrade(context, channel_);
    } catch (const Error& error) {
      refuse(error);
      throw;
    }
  }

  void refuse(const Error& error) override {
    if (channel_.stream().fd() >= 0) channel_.refuse(error);
  }

 private:
  net::Channel channel_;
  std::shared_ptr<const ListenerSettings> settings_;
};

class SocketListener final : public Listener {
 public:
  SocketListener(net::Socket listener, ListenerSettings settings)
      : listener_{std::move(listener)},
        settings_{std::make_shared<const ListenerSettings>(std::move(settings))} {}

  std::string url() const override {
    Endpoint real = settings_->endpoint;
    if (const std::uint16_t port = listener_.local_address().port(); port != 0) {
      real.place = HostPort{HostPort::parse(real.place).host, port}.to_string();
    }
    return real.url();
  }

  std::unique_ptr<IncomingConnection> accept() override {
    return std::make_unique<IncomingSocket>(listener_.accept(sched::kNever), settings_);
  }

 private:
  net::Socket listener_;
  std::shared_ptr<const ListenerSettings> settings_;
};

}  // namespace

std::vector<net::Address> hosts_of(const Endpoint& endpoint) {
  return net::resolve(HostPort::parse(endpoint.place), endpoint.options.timeout);
}

net::Channel connect_and_greet(std::span<const net::Address> addresses, const Endpoint& endpoint) {
  const Duration timeout = endpoint.options.timeout;
  net::Channel channel{net::Socket::connect(addresses, sched::after(Clock::now(), timeout)),
                       timeout};
  net::greet_node(channel, endpoint.options.secret);
  check_welcome(channel, *endpoint.transport);
  return channel;
}

std::unique_ptr<Listener> open_listener(const net::Address& address, const Endpoint& endpoint,
                                        Upgrade upgrade) {
  net::require_secret_beyond_loopback(address, endpoint.options.secret, endpoint.url());
  net::Socket listener = net::explained([&] { return "listen on " + quote(endpoint.url()); },
                                        [&] { return net::Socket::bind(address, SOCK_STREAM); });
  return std::make_unique<SocketListener>(std::move(listener),
                                          ListenerSettings{endpoint, std::move(upgrade)});
}

}  // namespace pippin::rpc
