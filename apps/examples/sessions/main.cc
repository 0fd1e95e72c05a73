// Usage: sessions [ADDRESS [STORE_URL [METRICS_ADDRESS]]]
//
// Keeps sessions in a store, and serves them over HTTP on every core:
//   POST /sessions answers with a new ID; GET, PUT and DELETE take /sessions/ID.

#include <sys/random.h>

#include <iostream>

#include <boost/asio/error.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "beast_stream.h"

namespace sessions {
namespace {

using namespace std::chrono_literals;
namespace http = boost::beast::http;
namespace net = pippin::net;

using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;

// Every queue is bounded, in length and in time.
constexpr std::size_t kMostConnections = 100'000;  // For each core, as is the next.
constexpr std::ptrdiff_t kMostInService = 256;
constexpr pippin::Duration kLongestQueueing = 10ms;
constexpr pippin::Duration kLongestStoreCall = 1s;
constexpr pippin::Duration kLongestSilence = 60s;
constexpr std::size_t kLargestBody = 8'192;

constexpr std::string_view kOverloaded =
    "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n";

const pippin::metrics::Counter kServed{
    "sessions_requests_total", "Requests.", {{"fate", "served"}}};
const pippin::metrics::Counter kShed{"sessions_requests_total", "Requests.", {{"fate", "shed"}}};
const pippin::metrics::Histogram kLatency{"sessions_request_seconds", "From read to answered."};

std::string new_id() {
  std::array<unsigned char, 32> random{};
  if (::getrandom(random.data(), random.size(), 0) < 0) throw std::runtime_error{"no entropy"};
  std::string id;
  for (const unsigned char bits : random) id += "0123456789abcdef"[bits % 16];
  return id;
}

Response reply(http::status status, std::string body = {}) { return {status, 11, std::move(body)}; }

Response handle(const pippin::kv::Store& store, const Request& request) {
  using enum http::status;
  const std::string_view target{request.target().data(), request.target().size()};
  if (target == "/sessions" && request.method() == http::verb::post) {
    std::string id = new_id();
    store.put("/sessions/" + id, request.body());
    return reply(created, std::move(id));
  }
  if (!target.starts_with("/sessions/") || target.size() > pippin::kv::kMaxKeySize) {
    return reply(not_found);
  }
  switch (request.method()) {
    case http::verb::get: {
      std::optional<std::string> data = store.get(target);
      return data ? reply(ok, std::move(*data)) : reply(not_found);
    }
    case http::verb::put:
      return reply(store.update(target, request.body()) ? no_content : not_found);
    case http::verb::delete_: return reply(store.erase(target) ? no_content : not_found);
    default: return reply(method_not_allowed);
  }
}

/// One core's share of the service.
class Server {
 public:
  explicit Server(const pippin::kv::Store& store) : store_{store} {}

  void accept_from(net::Listener& listener) {
    pippin::FiberGroup connections;
    for (;;) {
      room_for_connections_.acquire();  // The kernel's backlog holds the others.
      connections.spawn({.name = "connection"}, [this, stream = listener.accept()]() mutable {
        try {
          converse(BeastStream{std::move(stream)});
        } catch (const pippin::Error&) {
          // The client has gone, or is silent.
        }
        room_for_connections_.release();
      });
    }
  }

 private:
  void converse(BeastStream stream) {
    boost::beast::flat_buffer input;
    input.reserve(16'384);
    for (bool keep_alive = true; keep_alive;) {
      stream.expire_at(kLongestSilence);
      http::request_parser<http::string_body> parser;
      parser.body_limit(kLargestBody);
      boost::beast::error_code error;
      http::read(stream, input, parser, error);
      if (error == http::error::end_of_stream) break;
      keep_alive = !error && parser.keep_alive();

      std::optional<Response> response = error ? refusal_for(error) : serve(parser.get(), stream);
      if (!response) {
        kShed.add();
        stream.write_later(kOverloaded);  // Saying no must cost far less than saying yes.
        continue;
      }
      response->keep_alive(keep_alive);
      response->prepare_payload();
      http::write(stream, *response, error);
    }
    stream.flush();
  }

  /// Returns nothing for a request that has waited too long to be worth serving.
  std::optional<Response> serve(const Request& request, const BeastStream& stream) {
    const pippin::Time too_late = stream.last_read() + kLongestQueueing;
    if (pippin::Clock::now() > too_late || !in_service_.try_acquire_until(too_late)) return {};
    const std::scoped_lock permit{std::adopt_lock, in_service_};
    try {
      auto response =
          pippin::with_timeout(kLongestStoreCall, [&] { return handle(store_, request); });
      if (response) kServed.add();
      kLatency.observe(pippin::Clock::now() - stream.last_read());
      return response;
    } catch (const pippin::Error& error) {
      return reply(http::status::internal_server_error, error.what());
    }
  }

  static Response refusal_for(const boost::beast::error_code& error) {
    const bool too_large = error == http::error::body_limit;
    return reply(too_large ? http::status::payload_too_large : http::status::bad_request);
  }

  pippin::kv::Store store_;
  pippin::Semaphore room_for_connections_{kMostConnections};
  pippin::Semaphore in_service_{kMostInService};
};

void serve_sessions(const char* where, const char* store_url) {
  const auto store = pippin::kv::Store::open(store_url);
  auto first = net::Listener::bind(where, {.share_port = true});
  const net::Address address = first.address();
  std::cout << "listening on " << address.to_string() << std::endl;
  pippin::on_each_core([&] {
    auto own = pippin::this_core() == 0 ? std::move(first)
                                        : net::Listener::bind(address, {.share_port = true});
    Server{store}.accept_from(own);
  });
}

}  // namespace
}  // namespace sessions

int main(int argc, char** argv) try {
  const auto argument = [&](int index, const char* usual) {
    return index < argc ? argv[index] : usual;
  };
  pippin::run({.metrics = argument(3, ""), .stop_on_signal = true},
              [&] { sessions::serve_sessions(argument(1, "8080"), argument(2, "shm://")); });
} catch (const pippin::Error& error) {
  std::cerr << error.what() << '\n';
  return error.code() == pippin::Errc::kInterrupted ? 0 : 1;
}
