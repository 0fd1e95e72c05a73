#include <atomic>

#include <pippin/rpc/server.h>

#include "rpc/server_connection.h"
#include "rpc/transport.h"
#include "runtime/log.h"

namespace pippin::rpc {

class Server::State {
 public:
  State(std::string_view url, const Handlers& handlers, const ServerOptions& options)
      : offer_{handlers, options} {
    const Endpoint endpoint{url, options.fabric};
    std::unique_ptr<Listener> listener = endpoint.transport->listen(endpoint);
    url_ = listener->url();
    home_.check("an rpc::Server");
    fibers_.spawn({.name = "rpc listener"},
                  [this, own = std::move(listener)] { accept_all(*own); });
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (!is_stopped_ && runtime::Core::of_thread() != nullptr) fibers_.cancel();
  }

  const std::string& url() const { return url_; }

  bool is_inherited() const { return home_.is_inherited(); }

  void stop(Time deadline) {
    home_.check("an rpc::Server");
    if (std::exchange(is_stopped_, true)) return;
    last_moment_ = deadline;
    fibers_.cancel();
    fibers_.join();
  }

 private:
  void accept_all(Listener& listener) {
    const ServerOptions& options = offer_.options();
    for (unsigned turn = this_core();; ++turn) {
      std::unique_ptr<IncomingConnection> arrival = listener.accept();
      const unsigned cores =
          options.dealt_cores ? std::clamp(options.dealt_cores(), 1U, core_count()) : core_count();
      const unsigned core = options.all_cores ? turn % cores : this_core();
      try {
        if (connections_ >= options.max_connections) {
          fail(Errc::kUnavailable, "the server has its {} connections; raise max_connections",
               options.max_connections);
        }
        fibers_.spawn({.name = "rpc connection"}, [this, core, own = std::move(arrival)] {
          try {
            on_core(core, [&] { host(*own); });
            // For example, the core cannot spawn another fiber.
          } catch (const std::exception& error) {
            complain(error);
          }
          --connections_;
        });
        ++connections_;
      } catch (const Error& error) {
        complain(error);
        if (arrival) arrival->refuse(error);
      }
    }
  }

  void host(IncomingConnection& arrival) {
    try {
      CoreContext& context = CoreContext::here();
      ServerConnection connection{context, arrival.admit(context), offer_};
      try {
        connection.serve();
      } catch (const Cancelled&) {
        const Shield shield;
        connection.dismiss(last_moment_);
      }
    } catch (const Error& error) {
      if (error.code() != Errc::kConnectionLost) complain(error);
    }
  }

  /// Logs the error, at most once a second, since a peer could otherwise flood the log.
  void complain(const std::exception& error) {
    using namespace std::chrono_literals;
    if (Clock::now() < quiet_until_.load()) return;
    quiet_until_ = Clock::now() + 1s;
    runtime::log("{} dropped a client: {}", url_, error.what());
  }

  Offer offer_;
  std::string url_;
  sched::Home home_;
  unsigned connections_ = 0;
  bool is_stopped_ = false;
  std::atomic<Time> last_moment_{Time::min()};
  std::atomic<Time> quiet_until_{Time::min()};
  FiberGroup fibers_{OnFailure::kStopRuntime};
};

Server Server::listen(std::string_view url, const Handlers& handlers,
                      const ServerOptions& options) {
  return Server{std::make_unique<State>(url, handlers, options)};
}

Server::Server(std::unique_ptr<State> state) : state_{std::move(state)} {}
Server::Server(Server&&) noexcept = default;
Server& Server::operator=(Server&&) noexcept = default;
Server::~Server() {
  // In the child of a fork, leak the state: its fibers and listeners belong to the parent.
  if (state_ && state_->is_inherited()) std::ignore = state_.release();
}

Server::State& Server::state() const {
  if (!state_) fail(Errc::kMisuse, "this rpc::Server was moved from");
  return *state_;
}

const std::string& Server::url() const { return state().url(); }

void Server::stop(Deadline deadline) { state().stop(deadline.time()); }

}  // namespace pippin::rpc
