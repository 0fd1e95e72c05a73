#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <pippin/rdma/options.h>
#include <pippin/rpc/method.h>
#include <pippin/sched/time.h>

namespace pippin::rpc {

struct ServerOptions {
  /// Whether connections are spread over all cores, so that handlers run in parallel. Otherwise
  /// they all stay on the core that listens.
  bool all_cores = false;

  /// With `all_cores`, limits which cores get connections: if it returns N, a new connection goes
  /// to one of the first N cores. It is called for each new connection, on the core that listens,
  /// and must not park.
  std::function<unsigned()> dealt_cores{};

  /// How many calls a connection may have in flight, from 1 to 65,536. More wait at the client.
  unsigned max_calls = 1024;

  /// Connections beyond this number are refused.
  unsigned max_connections = 10'000;

  /// Fields shorter than this many bytes are copied into one buffer, and longer fields are sent in
  /// place. With 0, the transport chooses.
  std::size_t copy_below = 0;

  /// The cluster secret, the time-out for a client's handshake, and the RDMA device.
  rdma::Options fabric{};
};

/// A handler's view of the call that it serves. It is valid until the response has been sent.
class Call {
 public:
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  /// When the caller gives up, and the handler is unwound. Pass it on to the handler's own calls.
  Time deadline() const { return deadline_; }

  /// Keeps a value alive until the response has been sent, so that the response may have views into
  /// it.
  template <class T>
  T& keep(T value) {
    auto kept = std::make_shared<T>(std::move(value));
    kept_.push_back(kept);
    return *kept;
  }

 protected:
  explicit Call(Time deadline) : deadline_{deadline} {}

 private:
  friend class Handlers;

  /// Parks until the response's memory is no longer needed.
  virtual void respond(const wire::Outgoing& response) = 0;

  Time deadline_;
  std::vector<std::shared_ptr<const void>> kept_;
};

/// The methods that a server offers.
class Handlers {
 public:
  /// `handler(request)` or `handler(request, call)` runs on a fiber of its own for each call, and
  /// returns the response or throws. The request's views are valid until the response has been
  /// sent. With `all_cores`, the cores share one copy of `handler`. Throws `Errc::kInvalidArgument`
  /// if the method has a handler already.
  template <class Request, class Response, class Handler>
    requires std::is_invocable_v<Handler&, Request&> ||
             std::is_invocable_v<Handler&, Request&, Call&>
  Handlers& on(const Method<Request, Response>& method, Handler handler) {
    add(*method.signature_,
        [handler = std::move(handler)](std::span<const std::byte> message, Call& call) mutable {
          auto request = decode<Request>(message);
          const auto invoke = [&]() -> decltype(auto) {
            if constexpr (std::is_invocable_v<Handler&, Request&, Call&>) {
              return handler(request, call);
            } else {
              return handler(request);
            }
          };
          if constexpr (std::is_void_v<decltype(invoke())>) {
            static_assert(std::is_same_v<Response, Nothing>, "this handler must return a response");
            invoke();
            call.respond(wire::Outgoing::of(Nothing{}));
          } else {
            auto result = invoke();  // Kept alive, since the response may be only a view of it.
            const Response& response = result;
            call.respond(wire::Outgoing::of(response));
          }
        });
    return *this;
  }

 private:
  friend class Offer;
  using Serve = std::function<void(std::span<const std::byte> request, Call& call)>;

  void add(const wire::Signature& method, Serve serve);

  std::vector<std::pair<const wire::Signature*, Serve>> methods_;
};

/// Serves until it is stopped or destroyed, which must happen on the core that made it.
class Server {
 public:
  /// At `tcp://HOST:PORT`, `shm://NAME`, `verbs://HOST:PORT` or, in a simulation, `sim://NAME`.
  /// Port 0 picks a free one. An address beyond loopback needs a cluster secret. It keeps a copy
  /// of `handlers`, and may park.
  static Server listen(std::string_view url, const Handlers& handlers,
                       const ServerOptions& options = {});

  Server(Server&&) noexcept;
  Server& operator=(Server&&) noexcept;

  /// Cancels the calls in flight, and parks until they have ended.
  ~Server();

  /// What clients connect to, with the real port.
  const std::string& url() const;

  /// Stops listening, tells the clients to leave, and parks until their calls in flight have ended.
  /// Calls that are still running at the deadline are cancelled. A handler must not call this.
  void stop(Deadline deadline = std::chrono::seconds{10});

 private:
  class State;

  explicit Server(std::unique_ptr<State> state);
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace pippin::rpc
