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

/// Connections beyond the clients' own, for peers that have yet to prove themselves.
constexpr std::size_t kSpareConnections = 256;

class Server final : public runtime::Service, private Ledger::Host {
 public:
  Server(runtime::Core& core, const NodeOptions& options)
      : secret_{net::cluster_secret(options.fabric.secret)},
        timeout_{options.fabric.timeout},
        exporters_{open_exporters(core, options)},
        ledger_{*this, entropy(), options.memory, exporters_.front()->max_clients()} {
    if (options.on_region) options.on_region(exporters_.front()->region());
    if (options.data_folder.empty()) return;
    is_recovering_ = true;
    run_blocking([&] {
      start_ = data_.emplace(options.data_folder).load(exporters_.front()->region(), ledger_);
    });
    if (start_.image == NodeStart::Image::kCurrent)
      runtime::log("loaded what was saved in {}", quote(options.data_folder));
  }

  /// Ends by letting other processes in.
  void recover(const NodeOptions& options) {
    if (!data_) return;
    if (options.recover) options.recover(exporters_.front()->url(), start_);
    const Shield shield;
    run_blocking([&] { data_->begin_run(); });
    is_recovering_ = false;
  }

  /// Call once every client has gone.
  void save(const NodeOptions& options) {
    const Shield shield;
    while (data_ && !is_recovering_) {  // Half a checkpoint must not replace the whole.
      try {
        run_blocking([&] { data_->save(exporters_.front()->region(), ledger_); });
        return runtime::log("saved the memory");
      } catch (const Error& error) {
        if (!options.should_save_again || !options.should_save_again(error)) throw;
      }
    }
  }

  const std::vector<std::unique_ptr<Exporter>>& exporters() const { return exporters_; }

  [[noreturn]] void accept_clients(Exporter& exporter) {
    FiberGroup sessions{OnFailure::kStopRuntime};
    for (;;) {
      net::Channel channel{exporter.listener().accept(sched::kNever), timeout_};
      if (connections_ >= exporter.max_clients() + kSpareConnections) {
        ++refusals_;
        continue;
      }
      ++connections_;
      sessions.spawn([this, &exporter, own = std::move(channel)]() mutable {
        set_fiber_name("memory node session");
        const ScopeGuard count_down{[this] { --connections_; }};
        serve(exporter, own);
      });
    }
  }

  void report(runtime::Metrics& metrics) const override {
    metrics.gauge({"pippin_memnode_clients", "Cores that are connected."}, ledger_.client_count());
    metrics.gauge({"pippin_memnode_size_bytes", "The size of the region."}, ledger_.region_size());
    metrics.gauge({"pippin_memnode_used_bytes", "How much of the region has been handed out."},
                  ledger_.bytes_handed_out());
    metrics.counter({"pippin_memnode_refusals_total", "Connections that were turned away."},
                    refusals_);
    metrics.counter({"pippin_memnode_expulsions_total", "Clients cut off for standing still."},
                    expulsions_);
  }

 private:
  /// Keeps a client in the ledger until after it is fenced.
  struct Member {
    ~Member() { ledger.leave(membership.client); }

    Ledger& ledger;
    Membership membership;
  };

  void expel(ClientId client) override {
    sched::Scheduler::here().cancel(*sessions_.at(client.index));
  }

  void zero(Extent extent) override {
    std::memset(&exporters_.front()->region()[extent.start.offset], 0, extent.size);
  }

  void release(Extent extent) override { exporters_.front()->release(huge_pages_in(extent)); }

  void log_expulsion(ClientId client) {
    const NodeReply found =
        ledger_.answer(client, {.kind = NodeRequest::Kind::kFindClient, .client = client});
    if (found.found == 0) return;
    ++expulsions_;
    runtime::log("cut off a core of {}, which stood still while others waited for it",
                 found.process.view());
  }

  void serve(Exporter& exporter, net::Channel& channel) {
    try {
      const Process process = net::greet_client(channel, secret_);
      if (is_recovering_ && process.id != net::this_process().id)
        return channel.refuse({Errc::kUnavailable, "it is still loading its data directory"});
      const Member member{ledger_, ledger_.join(process)};
      sessions_[member.membership.client.index] = &sched::Scheduler::here().current();
      channel.send(member.membership);
      exporter.serve(channel, member.membership, [&](const NodeRequest& request) {
        if (request.kind == NodeRequest::Kind::kExpel) log_expulsion(request.client);
        return ledger_.answer(member.membership.client, request);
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
  std::vector<std::unique_ptr<Exporter>> exporters_;
  Ledger ledger_;
  std::optional<DataFolder> data_;
  NodeStart start_;
  bool is_recovering_ = false;
  std::map<std::size_t, sched::FiberState*> sessions_;  // Good while the client is present.
  std::size_t connections_ = 0;
  std::uint64_t refusals_ = 0;
  std::uint64_t expulsions_ = 0;
};

}  // namespace

void serve_memory_node(const NodeOptions& options, FunctionRef<void(const std::string&)> on_ready) {
  check_region_size(options.memory);
  runtime::Core& core = runtime::Core::here();
  const struct Running {
    ~Running() { core.stop(server); }

    runtime::Core& core;
    Server& server;
  } running{core, core.start<Server>(core, options)};
  std::exception_ptr failure;
  try {
    FiberGroup doors{OnFailure::kCancelOthers};
    for (const std::unique_ptr<Exporter>& exporter : running.server.exporters())
      doors.spawn([&] { running.server.accept_clients(*exporter); });
    running.server.recover(options);
    for (const std::unique_ptr<Exporter>& exporter : running.server.exporters())
      on_ready(exporter->url());
    doors.join();
  } catch (const Cancelled&) {
    // It is the way to stop.
  } catch (const Error&) {
    failure = std::current_exception();
  }
  running.server.save(options);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace pippin::rdma
