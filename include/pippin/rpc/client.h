#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string_view>
#include <type_traits>

#include <pippin/rdma/options.h>
#include <pippin/rpc/method.h>
#include <pippin/sched/time.h>

namespace pippin::rpc {

struct ClientOptions {
  /// The deadline of a call that is given none.
  std::chrono::milliseconds call_timeout = std::chrono::seconds{30};

  /// How long a call waits for a lost server to come back. With 0, it tries to connect once.
  std::chrono::milliseconds reconnect_timeout = std::chrono::seconds{5};

  /// Fields shorter than this many bytes are copied into one buffer, and longer fields are sent in
  /// place. With 0, the transport chooses.
  std::size_t copy_below = 0;

  /// The cluster secret, the time-out for connecting, and the RDMA device.
  rdma::Options fabric{};
};

/// A response, and the message that its views point into. It may go to any core or thread.
template <class Response>
class Reply {
 public:
  Response& operator*() & { return response_; }
  const Response& operator*() const& { return response_; }
  Response* operator->() { return &response_; }
  const Response* operator->() const { return &response_; }

  /// Not for a response with views, which would outlive their message.
  Response operator*() && {
    static_assert(!wire::kHasViews<Response>,
                  "keep the Reply in a variable while you use its views");
    return std::move(response_);
  }

 private:
  friend class Client;

  explicit Reply(wire::MessageBuffer message) : message_{std::move(message)} {
    decode(message_.bytes(), response_);
    if constexpr (!wire::kHasViews<Response>) message_ = {};
  }

  wire::MessageBuffer message_;
  Response response_{};
};

/// A client of one server: a handle that every core of its runtime may use or copy. The fibers of a
/// core share one connection, which reconnects if it is lost. Destroying the last copy closes all
/// the connections.
class Client {
 public:
  /// Connects the calling core to `tcp://HOST:PORT`, `shm://NAME`, `verbs://HOST:PORT` or, in a
  /// simulation, `sim://NAME`. Parks. Other cores connect at their first call.
  static Client connect(std::string_view url, const ClientOptions& options = {});

  // Moving copies, so that no handle is ever empty.
  Client(const Client&) = default;
  Client& operator=(const Client&) = default;
  ~Client() = default;

  /// Parks until the reply comes. The handler runs at most once. If the caller is cancelled or
  /// times out, the handler is cancelled too. Throws `RemoteError` if the handler threw, and
  /// `Error` if the call itself failed.
  template <class Request, class Response>
  Reply<Response> call(const Method<Request, Response>& method,
                       const std::type_identity_t<Request>& request, Deadline deadline = {}) const {
    return Reply<Response>{exchange(*method.signature_, wire::Outgoing::of(request), deadline)};
  }

 private:
  class Handle;

  explicit Client(std::shared_ptr<Handle> handle) : handle_{std::move(handle)} {}

  wire::MessageBuffer exchange(const wire::Signature& method, const wire::Outgoing& request,
                               Deadline deadline) const;

  std::shared_ptr<Handle> handle_;
};

}  // namespace pippin::rpc
