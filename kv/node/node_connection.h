#pragma once

#include <list>

#include "kv/node/client.h"
#include "kv/txn/locker.h"

namespace pippin::kv {

/// The back end for a store on a memory node in another process. It keeps one `Client` connected:
/// whenever the connection fails, a background fiber creates a new connection and client. While the
/// node is unreachable, calls fail at once; when it is back, they work again.
class NodeConnection : public Backend {
 public:
  /// Unless `binding` has a clock, keys expire by the memory node's clock.
  NodeConnection(runtime::Core& core, std::string url, Options options,
                 const Client::ClusterBinding& binding = {});

  /// Starts connecting in the background. The first try uses `fabric`, unless that is null.
  void start(std::shared_ptr<rdma::Fabric> fabric = {});

  /// As `start`, but parks until the first try has ended, and throws if it failed.
  void connect(std::shared_ptr<rdma::Fabric> fabric);

  Description describe() const override { return description_; }
  Statistics statistics() const override;
  void look(std::string_view key, FunctionRef<void(const ValueView&)> take) override;
  bool perform(Write& write) override;
  void fill(Page& page, std::size_t wanted) override;
  std::size_t count(Page& page) override { return reach()->count(page); }
  std::uint64_t erasure_stamp(std::string_view key) override;
  void collect_all() override { reach()->collect_all(); }
  std::uint64_t used_memory() override { return reach()->used_memory(); }
  std::unique_ptr<Locker> open_locker(std::chrono::milliseconds timeout) override {
    return reach()->open_locker(timeout);
  }
  Client* sole_client() override { return client(); }

  /// Null while there is no connection. Hold a `ClientRef` while using the client.
  Client* client() const {
    return client_ != nullptr && !client_->connection().has_failed() ? client_ : nullptr;
  }

  /// The error that ended the latest connection or try to connect. Null until the first failure.
  const std::exception_ptr& failure() const { return failure_; }
  std::string why_not() const;

  const std::string& url() const { return url_; }

  /// Fails the connections, so that the operations in flight fail at once.
  void break_down(const std::string& why);

  /// Ends the connection for good, without waiting.
  void let_go();
  bool has_ended() const { return fiber_.has_ended(); }

  const StoreClock& node_clock() const { return node_clock_; }

  bool poll() noexcept override;
  bool prepare_to_sleep() noexcept override;
  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

  /// Only the counters of the connections and their clients, past ones included.
  void report_connections(runtime::Metrics& metrics) const;

 protected:
  // A `cluster::Peer` overrides these.

  /// Is called with each new connection before the store is opened. It throws to refuse the
  /// connection.
  virtual void on_connect(rdma::Connection& connection);
  virtual void on_try_ended() {}

  /// Does the connection's periodic work, and returns the time until the next call is due.
  virtual Duration heartbeat(Client& client);

  /// Is called just before a connection that has not failed is closed.
  virtual void on_close(Client& /*client*/) {}

  /// Makes the background fiber call `heartbeat` soon.
  void wake() {
    is_woken_ = true;
    resting_.wake_one();
  }

  StoreClock node_clock_{scheduler_};

 private:
  struct Session {
    std::unique_ptr<rdma::Connection> connection;
    std::unique_ptr<Client> client{};
  };

  bool read(std::string_view key, std::string& value) override;
  std::optional<bool> try_read(std::string_view key, std::string& value) override;
  bool try_perform(Write& write) override;
  void read_most(std::span<const std::string_view> keys,
                 std::span<std::optional<std::string>> values, KeySet& unanswered) override;

  /// Parks until the try to connect that is under way, if any, has ended. Returns `client()`.
  Client* await_try();

  /// Returns the client, after waiting for a try to connect that is under way. Throws
  /// `Errc::kConnectionLost` if there is still no client.
  ClientRef reach();

  /// Calls `work` with the client. If the connection is lost, and a new one reaches the same
  /// instance of the node, calls `work` once more. That happens when the node has cut this core off
  /// for stalling.
  template <class Work>
  auto on_client(Work work);

  /// Calls `work` with the client, if there is one. Returns an empty result if there is none, or if
  /// the connection is lost without any effect.
  template <class Work>
  auto if_connected(Work work);

  void run(std::shared_ptr<rdma::Fabric> fabric);
  void dial(std::shared_ptr<rdma::Fabric> fabric);
  void end_try();
  void rest(Duration duration);

  /// Closes every session that has no `ClientRef`, except the current session.
  void close_unused();

  std::string url_;
  Options options_;  // For the next connection.
  Description description_;
  std::uint64_t node_instance_ = 0;
  Client::ClusterBinding binding_;
  std::list<Session> sessions_;
  Client* client_ = nullptr;
  std::exception_ptr failure_;
  bool is_trying_ = true;
  bool is_woken_ = false;
  bool is_let_go_ = false;
  Statistics past_statistics_;
  runtime::Metrics past_metrics_;
  sched::WaitList resting_{core_.scheduler()};
  sched::WaitList awaiting_try_{core_.scheduler()};
  sched::FiberSet fiber_;
};

}  // namespace pippin::kv
