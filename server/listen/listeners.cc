#include "server/listen/listeners.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <pippin/net/stream.h>
#include <pippin/sched/sync.h>

#include "base/url.h"
#include "net/handshake.h"
#include "server/listen/connection.h"
#include "server/memcached/session.h"
#include "server/resp/session.h"

namespace pippin::serve {
namespace {

net::Listener listen_for(const char* flag, const std::string& where, const Settings& settings) {
  const net::Address address = net::Address::resolve(where).front();
  if (!address.is_loopback() && settings.password.empty()) {
    fail(Errc::kInvalidArgument,
         "{} {} can be reached from other hosts, so it needs a password; give --password-file or "
         "PIPPIN_PASSWORD",
         flag, quote(where));
  }
  return net::Listener::bind(address);
}

/// Without keep-alive probes, a client whose host has vanished would keep its connection forever.
void keep_alive(const net::Socket& socket) {
  socket.set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
  socket.set_option(IPPROTO_TCP, TCP_KEEPIDLE, 300);
}

template <class Session>
[[noreturn]] void accept_clients(Server& server, net::Listener& listener) {
  for (;;) {
    net::Socket socket = net::Socket::of(listener.accept());
    Counters& counters = server.core_state().counters;
    if (server.connections >= server.settings().max_connections) {
      ++counters.turned_away;
      ::send(socket.fd(), Session::kFull.data(), Session::kFull.size(), MSG_NOSIGNAL);
      continue;
    }
    ++counters.accepted;
    keep_alive(socket);
    server.stages().admit(
        std::make_unique<Connection>(server, std::move(socket), std::make_unique<Session>(server)));
  }
}

net::UdpSocket bind_for_datagrams(const Settings& settings) {
  const net::Address address = net::Address::resolve(settings.memcached_udp).front();
  if (!settings.open_udp && (!address.is_loopback() || !settings.password.empty())) {
    fail(Errc::kInvalidArgument,
         "memcached's UDP has no password, so whoever reaches {} could read and write every key of "
         "database 0, and aim the replies at others; give --open-udp if a firewall guards it",
         quote(settings.memcached_udp));
  }
  return net::UdpSocket::bind(address.to_string(), {.share_port = true});
}

/// A socket cannot move to another core, so only the cores that start as front cores get one.
void serve_datagrams_everywhere(Server& server, net::UdpSocket& first, Latch& bound) {
  const std::string address = first.address().to_string();
  const unsigned cores =
      core_count() - server.settings().stages.fixed.value_or(runtime::Staging{}).back_cores;
  FiberGroup fibers{OnFailure::kCancelOthers};
  for (unsigned core = 1; core < core_count(); ++core) {
    fibers.spawn([&, core] {
      if (core >= cores) return bound.count_down();
      on_core(core, [&] {
        auto own = net::UdpSocket::bind(address, {.share_port = true});
        on_core(0, [&] { bound.count_down(); });
        serve_datagrams(server, own);
      });
    });
  }
  fibers.spawn([&] { serve_datagrams(server, first); });
  fibers.join();
}

}  // namespace

void listen_and_serve(Server& server,
                      FunctionRef<void(std::string_view, const std::string&)> announce) {
  const Settings& settings = server.settings();
  std::optional<net::Listener> resp;
  std::optional<net::Listener> memcached;
  std::optional<net::UdpSocket> datagrams;
  std::optional<rpc::Server> calls;
  if (!settings.resp.empty()) resp = listen_for("--resp", settings.resp, settings);
  if (!settings.memcached.empty())
    memcached = listen_for("--memcached", settings.memcached, settings);
  if (!settings.memcached_udp.empty()) datagrams = bind_for_datagrams(settings);
  if (!settings.rpc.empty()) {
    if (!settings.password.empty() && net::cluster_secret(settings.store.fabric.secret).empty()) {
      fail(Errc::kInvalidArgument,
           "--rpc would let clients past the password; give it a cluster secret, by --secret-file "
           "or PIPPIN_SECRET");
    }
    const bool is_url = !Url::parse(settings.rpc).scheme.empty();
    const bool is_port = !is_url && settings.rpc.find(':') == std::string::npos;
    rdma::Options fabric = settings.store.fabric;
    // The TLS setting is for connections to the store; no client listener uses TLS.
    fabric.tls = false;
    calls =
        rpc::Server::listen((is_url    ? ""
                             : is_port ? "tcp://127.0.0.1:"
                                       : "tcp://") +
                                settings.rpc,
                            store_methods(server),
                            {.all_cores = true,
                             .dealt_cores = [&] { return server.stages().here().front_cores(); },
                             .max_connections = static_cast<unsigned>(settings.max_connections),
                             .fabric = fabric});
  }

  Latch bound{datagrams ? core_count() - 1 : 0};
  FiberGroup listeners{OnFailure::kCancelOthers};
  if (resp) listeners.spawn([&] { accept_clients<resp::Session>(server, *resp); });
  if (memcached) listeners.spawn([&] { accept_clients<memcached::Session>(server, *memcached); });
  if (datagrams) listeners.spawn([&] { serve_datagrams_everywhere(server, *datagrams, bound); });
  listeners.spawn([&] {
    bound.wait();
    if (resp) announce("resp", resp->address().to_string());
    if (memcached) announce("memcached", memcached->address().to_string());
    if (datagrams) announce("memcached-udp", datagrams->address().to_string());
    if (calls) announce("rpc", calls->url());
    sleep_until(sched::kNever);  // RPC has its own fibers.
  });
  listeners.join();
}

}  // namespace pippin::serve
