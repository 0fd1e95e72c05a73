#pragma once

#include <list>

#include "kv/client.h"

namespace pippin::kv {

/// Keeps one core connected to a store of one memory node: whenever the connection fails, a fiber
/// makes another. Its owner is a service, which passes on the calls of `Service`.
class Tether : public runtime::Service {
 public:
  Tether(runtime::Core& core, std::string url, Options options, const Client::Home& home);

  /// Begins to dial; the first time through `fabric`, if there is one.
  void start(std::shared_ptr<rdma::Fabric> fabric = {});

  /// Null while there is no connection. Keep it by a `Client::Use`.
  Client* client() const {
    return client_ != nullptr && !client_->connection().has_failed() ? client_ : nullptr;
  }

  /// Parks until the try to connect that is under way, if any, has ended. Returns `client()`.
  Client* await_try();

  /// Why the latest connection, or try, has failed. Null before that.
  const std::exception_ptr& failure() const { return failure_; }
  std::string why_not() const;

  const std::string& url() const { return url_; }

  /// Makes what is in flight fail at once.
  void break_down(const std::string& why);

  /// Ends the connection for good, without waiting.
  void let_go();
  bool has_ended() const { return fiber_.has_ended(); }

  Statistics statistics() const;

  bool poll() noexcept override;
  bool prepare_to_sleep() noexcept override;
  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 protected:
  /// Is shown each new connection before the store is opened, and throws to refuse it.
  virtual void vet(rdma::Connection& connection) = 0;

  /// Does what the connection needs now and then, and returns how long it can wait for the next.
  virtual Duration tend(Client& client) = 0;

  /// The last use of a connection that has not failed.
  virtual void take_leave(Client& /*client*/) {}

  /// Has `tend` called soon.
  void nudge() {
    is_nudged_ = true;
    resting_.wake_one();
  }

  runtime::Core& core_;
  Options options_;  // For the next connection.

 private:
  struct Session {
    std::unique_ptr<rdma::Connection> connection;
    std::unique_ptr<Client> client{};
  };

  void run(std::shared_ptr<rdma::Fabric> fabric);
  void dial(std::shared_ptr<rdma::Fabric> fabric);
  void end_try();
  void rest(Duration duration);

  /// Closes the sessions that nobody uses, apart from the present one.
  void tidy();

  std::string url_;
  Client::Home home_;
  std::list<Session> sessions_;
  Client* client_ = nullptr;
  std::exception_ptr failure_;
  bool is_trying_ = true;
  bool is_nudged_ = false;
  bool is_let_go_ = false;
  Statistics past_statistics_;
  runtime::Metrics past_metrics_;
  sched::WaitList resting_{core_.scheduler()};
  sched::WaitList awaiting_try_{core_.scheduler()};
  sched::Family fiber_;
};

}  // namespace pippin::kv
