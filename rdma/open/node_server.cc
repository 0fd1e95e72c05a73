#include "rdma/open/node_server.h"

#include <pippin/runtime/blocking.h>

#include "base/fail.h"
#include "base/scope_guard.h"
#include "net/handshake.h"
#include "rdma/fabric.h"
#include "rdma/node/image.h"
#include "rdma/open/fabrics.h"
#include "runtime/log.h"
#include "runtime/metrics.h"

namespace pippin::rdma {
namespace {

/// Connections allowed beyond the client limit, for peers that have not authenticated yet.
constexpr std::size_t kSpareConnections = 256;

class Server final : public runtime::Service, private NodeState::Host {
 public:
  Server(runtime::Core& core, const NodeOptions& options)
      : secret_{net::cluster_secret(options.fabric.secret)},
        timeout_{options.fabric.timeout},
        outage_{options.outage},
        fabric_servers_{open_servers(core, options)},
        node_state_{*this, entropy(), options.memory, fabric_servers_.front()->max_clients()} {
    if (options.on_region) options.on_region(fabric_servers_.front()->region());
    if (options.data_folder.empty()) return;
    is_recovering_ = true;
    run_blocking([&] {
      start_ =
          data_.emplace(options.data_folder).load(fabric_servers_.front()->region(), node_state_);
    });
    if (start_.image == NodeStart::Image::kCurrent)
      runtime::log("loaded what was saved in {}", quote(options.data_folder));
  }

  /// Runs the `recover` callback, and then lets other processes connect.
  void recover(const NodeOptions& options) {
    if (!data_) return;
    if (options.recover) options.recover(fabric_servers_.front()->url(), start_);
    const Shield shield;
    run_blocking([&] { data_->begin_run(); });
    is_recovering_ = false;
  }

  /// Call once every client has gone.
  void save(const NodeOptions& options) {
    const Shield shield;
    // Never save during recovery: a half-loaded checkpoint would replace the complete one.
    while (data_ && !is_recovering_) {
      try {
        run_blocking([&] { data_->save(fabric_servers_.front()->region(), node_state_); });
        return runtime::log("saved the memory");
      } catch (const Error& error) {
        if (!options.should_save_again || !options.should_save_again(error)) throw;
      }
    }
  }

  const std::vector<std::unique_ptr<FabricServer>>& fabric_servers() const {
    return fabric_servers_;
  }

  [[noreturn]] void accept_clients(FabricServer& fabric_server) {
    FiberGroup sessions{OnFailure::kStopRuntime};
    for (;;) {
      net::Channel channel{fabric_server.listener().accept(sched::kNever), timeout_};
      if (connections_ >= fabric_server.max_clients() + kSpareConnections) {
        ++refusals_;
        continue;
      }
      ++connections_;
      sessions.spawn([this, &fabric_server, own = std::move(channel)]() mutable {
        set_fiber_name("memory node session");
        const ScopeGuard count_down{[this] { --connections_; }};
        serve(fabric_server, own);
      });
    }
  }

  void report(runtime::Metrics& metrics) const override {
    metrics.gauge({"pippin_memnode_clients", "Cores that are connected."},
                  node_state_.client_count());
    metrics.gauge({"pippin_memnode_size_bytes", "The size of the region."},
                  node_state_.region_size());
    metrics.gauge({"pippin_memnode_used_bytes", "How much of the region has been handed out."},
                  node_state_.bytes_handed_out());
    metrics.counter({"pippin_memnode_refusals_total", "Connections that were turned away."},
                    refusals_);
    metrics.counter({"pippin_memnode_expulsions_total", "Clients cut off for stalling."},
                    expulsions_);
    if (!outage_->empty()) metrics.report_not_ready(*outage_);
  }

 private:
  /// Keeps a client in the node state until after it is fenced.
  struct Member {
    ~Member() { node_state.leave(membership.client); }

    NodeState& node_state;
    Membership membership;
  };

  void expel(ClientId client) override {
    sched::Scheduler::here().cancel(*sessions_.at(client.index));
  }

  void zero(Extent extent) override {
    std::memset(&fabric_servers_.front()->region()[extent.start.offset], 0, extent.size);
  }

  void release(Extent extent) override { fabric_servers_.front()->release(huge_pages_in(extent)); }

  void log_expulsion(ClientId client) {
    const NodeReply found =
        node_state_.answer(client, {.kind = NodeRequest::Kind::kFindClient, .client = client});
    if (found.found == 0) return;
    ++expulsions_;
    runtime::log("cut off a core of {}, which stalled while others waited for it",
                 found.process.view());
  }

  void serve(FabricServer& fabric_server, net::Channel& channel) {
    try {
      const Process process = net::greet_client(channel, secret_);
      if (is_recovering_ && process.id != net::this_process().id)
        return channel.refuse({Errc::kUnavailable, "it is still loading its data directory"});
      const Member member{node_state_, node_state_.join(process)};
      sessions_[member.membership.client.index] = &sched::Scheduler::here().current();
      channel.send(member.membership);
      fabric_server.serve(channel, member.membership, [&](const NodeRequest& request) {
        if (request.kind == NodeRequest::Kind::kExpel) log_expulsion(request.client);
        return node_state_.answer(member.membership.client, request);
      });
    } catch (const Error& error) {
      if (error.code() == Errc::kConnectionLost) return;
      ++refusals_;
      runtime::log("turned a client away: {}", error.what());
      channel.refuse(error);
    } catch (const std::bad_alloc&) {
      runtime::log("dropped a client: this process ran out of memory");
    }
  }

  std::string secret_;
  Duration timeout_;
  std::shared_ptr<const std::string> outage_;
  std::vector<std::unique_ptr<FabricServer>> fabric_servers_;
  NodeState node_state_;
  std::optional<DataFolder> data_;
  NodeStart start_;
  bool is_recovering_ = false;
  // By client index. An entry is valid only while its client is connected.
  std::map<std::size_t, sched::FiberState*> sessions_;
  std::size_t connections_ = 0;
  std::uint64_t refusals_ = 0;
  std::uint64_t expulsions_ = 0;
};

}  // namespace

void serve_memory_node(const NodeOptions& options, FunctionRef<void(const std::string&)> on_ready) {
  check_region_size(options.memory);
  runtime::Core& core = runtime::Core::here();
  auto& server = core.start<Server>(core, options);
  const ScopeGuard stop{[&] { core.stop(server); }};
  std::exception_ptr failure;
  try {
    FiberGroup listeners{OnFailure::kCancelOthers};
    for (const std::unique_ptr<FabricServer>& fabric_server : server.fabric_servers())
      listeners.spawn([&] { server.accept_clients(*fabric_server); });
    server.recover(options);
    for (const std::unique_ptr<FabricServer>& fabric_server : server.fabric_servers())
      on_ready(fabric_server->url());
    listeners.join();
  } catch (const Cancelled&) {
    // Cancellation is the normal way to stop the node.
  } catch (const Error&) {
    failure = std::current_exception();
  }
  server.save(options);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace pippin::rdma
