#include "rdma/node/server.h"

#include <pippin/runtime/blocking.h>

#include "base/fail.h"
#include "rdma/fabric.h"
#include "rdma/node/handshake.h"
#include "rdma/node/image.h"
#include "runtime/log.h"
#include "runtime/metrics.h"

namespace pippin::rdma {
namespace {

/// Connections beyond the clients' own, for peers that have yet to prove themselves.
constexpr std::size_t kSpareConnections = 256;

class Server final : public runtime::Service {
 public:
  Server(runtime::Core& core, const NodeOptions& options)
      : secret_{cluster_secret(options.fabric)},
        timeout_{options.fabric.timeout},
        exporters_{open_exporters(core, options)},
        ledger_{entropy(), options.memory, exporters_.front()->max_clients()} {
    ledger_.leases().expel = [this, &core](ClientId client) {
      core.scheduler().cancel(*sessions_.at(client.index));
    };
    if (options.on_region) options.on_region(exporters_.front()->region());
    if (options.data_folder.empty()) return;
    run_blocking([&] {
      if (data_.emplace(options.data_folder).load(exporters_.front()->region(), ledger_))
        runtime::log("loaded what was saved in {}", quote(options.data_folder));
    });
  }

  /// Call once every client has gone.
  void save(const NodeOptions& options) {
    const Shield shield;
    while (data_) {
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
      Channel channel{exporter.listener().accept(sched::kNever), timeout_};
      if (connections_ >= exporter.max_clients() + kSpareConnections) {
        ++refusals_;
        continue;
      }
      ++connections_;
      sessions.spawn([this, &exporter, own = std::move(channel)]() mutable {
        set_fiber_name("memory node session");
        const auto end = [](Server* self) { --self->connections_; };
        const std::unique_ptr<Server, decltype(end)> at_the_end{this, end};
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
  }

 private:
  /// Keeps a client in the ledger until after it is fenced.
  struct Member {
    ~Member() { ledger.leave(membership.client); }

    Ledger& ledger;
    Membership membership;
  };

  void serve(Exporter& exporter, Channel& channel) {
    try {
      const Member member{ledger_, ledger_.join(greet_client(channel, secret_))};
      sessions_[member.membership.client.index] = &sched::Scheduler::here().current();
      channel.send(member.membership);
      exporter.serve(channel, member.membership, [&](const NodeRequest& request) {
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
  std::map<std::size_t, sched::FiberState*> sessions_;  // Good while the client has a lease.
  std::size_t connections_ = 0;
  std::uint64_t refusals_ = 0;
};

}  // namespace

net::Socket listen_for_clients(const net::Address& address, const NodeOptions& options) {
  if (!address.is_loopback() && cluster_secret(options.fabric).empty()) {
    fail(Errc::kInvalidArgument,
         "{} is open to other hosts, so it needs a cluster secret; give --secret-file or set "
         "PIPPIN_SECRET",
         options.url);
  }
  try {
    return net::Socket::bind(address, SOCK_STREAM);
  } catch (const Error& error) {
    fail(Errc::kUnavailable,
         "cannot listen on {}: {}; give --listen another, or stop what is there", options.url,
         error.what());
  }
}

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
    for (const std::unique_ptr<Exporter>& exporter : running.server.exporters()) {
      doors.spawn([&] { running.server.accept_clients(*exporter); });
      on_ready(exporter->url());
    }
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
