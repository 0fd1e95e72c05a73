#include "fs/agent/agent.h"

#include <pippin/runtime/runtime.h>
#include <pippin/size.h>

#include "base/scope_guard.h"
#include "base/text.h"
#include "fs/agent/chain_member.h"
#include "fs/agent/client_service.h"
#include "runtime/log.h"
#include "runtime/simulation.h"

namespace pippin::fs {
namespace {

using namespace std::chrono_literals;

constexpr Duration kUsualLease = 3s;

template <class... Args>
void tell(fmt::format_string<Args...> format, Args&&... args) {
  if (runtime::Simulation::of_thread() == nullptr)
    runtime::log(format, std::forward<Args>(args)...);
}

/// In a cluster, a damaged journal is discarded if another complete replica is there to copy from.
std::unique_ptr<Replica> open_replica(Disk& disk, const AgentOptions& options,
                                      const ChainMember::View& view,
                                      runtime::StageFigures& figures) {
  Replica::Format format{options.size};
  const std::optional<Label> label = Label::read(disk);
  if (view.chain) {
    if (label && label->is_formatted != 0 && label->file_system != view.chain->file_system) {
      fail(Errc::kInvalidArgument,
           "the data directory has another file system than the cluster; give an empty one");
    }
    format = {view.chain->blocks * kBlockSize, view.chain->file_system};
    if (options.size != 0 && options.size / kBlockSize != view.chain->blocks)
      fail(Errc::kInvalidArgument, "the cluster was founded with --size {}; give that, or none",
           format_size(format.size));
  } else if (label && label->is_formatted != 0 && label->is_partial != 0) {
    fail(Errc::kInvalidArgument,
         "the data directory is a replica that has not caught up; start it with its --cluster");
  } else if (label && label->is_shared != 0 && !options.cluster && !options.detaches) {
    fail(Errc::kInvalidArgument,
         "the data directory is a replica; start it with its --cluster, or part it from the others "
         "for good with pippin fs agent --detach");
  }
  try {
    return std::make_unique<Replica>(disk, format, figures);
  } catch (const Error& error) {
    const auto can_serve = [&](const ChainLink& link) {
      return link.is_complete && link.replica != label->replica &&
             std::ranges::count(view.present, link.run, &Candidate::run) != 0;
    };
    if (error.code() != Errc::kCorrupt || !label || !view.chain ||
        std::ranges::none_of(view.chain->links, can_serve))
      throw;
    tell("{}", error.what());
  }
  tell("repairing the data directory from another replica");
  Replica::discard(disk);
  return std::make_unique<Replica>(disk, format, figures);
}

class Agent final : public runtime::Service {
 public:
  Agent(Disk& disk, const AgentOptions& options)
      : options_{options},
        membership_{options.cluster
                        ? std::make_unique<ChainMember>(*options.cluster, options.fabric)
                        : nullptr},
        replica_{open_replica(disk, options,
                              membership_ ? membership_->read() : ChainMember::View{}, figures_)} {}

  void run(FunctionRef<void(std::span<const std::string>)> on_ready) {
    const std::vector<std::string> urls = listen();
    replica_->mark_shared(options_.cluster.has_value());
    self_.url = options_.advertise.empty() ? urls.back() : options_.advertise;
    join();
    FiberGroup fibers{OnFailure::kCancelOthers};
    try {
      if (membership_) {
        fibers.spawn([this] {
          membership_->run(
              peers_.lease(), [this] { return candidate(); },
              [this](Chain chain, bool is_formed) {
                if (is_formed) check_is_covered(chain);
                adopt(std::move(chain));
              });
        });
      }
      fibers.spawn({.name = "chain monitor"}, [this] { keep_chain(); });
      fibers.spawn({.name = "session monitor"}, [this] { keep_sessions(); });
      while (!is_serving() && !fibers.wait_for(1ms)) {
      }
      if (is_serving()) on_ready(urls);
      wait_any(fibers);
      fibers.join();
    } catch (const Cancelled&) {
      // Cancellation is the normal way to stop the agent.
    }
    const Shield shield;
    clients_.close(options_.is_embedded ? 1h : 2 * peers_.lease());
    fibers.cancel();
    fibers.join();
  }

  void close() { replica_->close(); }

  void stop() noexcept override {
    const Shield shield;
    if (membership_) membership_->withdraw();
    relay_.end_round();
    servers_.clear();
    clients_.close({});
  }

  void report(runtime::Metrics& metrics) const override {
    figures_.report(metrics);
    relay_.report(metrics);
    clients_.report(metrics);
    const Chain& chain = peers_.chain();
    metrics.gauge({"pippin_fs_epoch", "The latest chain that this agent knows."},
                  chain.chain_version);
    metrics.gauge({"pippin_fs_replicas", "The links of it that are complete."},
                  std::ranges::count(chain.links, true, &ChainLink::is_complete));
    metrics.gauge({"pippin_fs_free_bytes", "What no file and no client has."},
                  replica_->state().free_blocks() * kBlockSize);
    metrics.gauge({"pippin_fs_inodes", "Files, directories and links."},
                  replica_->state().inodes().size());
    if (!is_serving())
      metrics.report_not_ready("it is catching up, or its chain is being repaired");
  }

 private:
  std::vector<std::string> listen() {
    rpc::Handlers handlers;
    relay_.offer(handlers);
    link_.offer(handlers);
    clients_.offer(handlers);
    std::vector<std::string> urls;
    urls.reserve(options_.listen.size());
    for (const std::string& url : options_.listen)
      urls.push_back(
          servers_.emplace_back(rpc::Server::listen(url, handlers, {.fabric = options_.fabric}))
              .url());
    return urls;
  }

  void join() {
    const Label& label = replica_->label();
    const Duration lease = options_.lease.value_or(kUsualLease);
    Chain chain = membership_ ? membership_->found(label, lease, self_)
                              : Chain{label.file_system,
                                      label.blocks,
                                      static_cast<std::uint32_t>(lease / 1ms),
                                      1,
                                      {{self_.replica, self_.run, self_.url, true}}};
    if (chain.file_system != label.file_system)
      fail(Errc::kInvalidArgument,
           "another agent has just founded the cluster; empty the data directory, and start again");
    if (options_.lease && lease != std::chrono::milliseconds{chain.lease_ms})
      fail(Errc::kInvalidArgument, "the cluster was founded with --lease {}s; give that, or none",
           chain.lease_ms / 1000);
    adopt(std::move(chain));
    const bool is_founder = peers_.place().has_value();
    if (!options_.is_embedded && (replica_->has_crashed() || !is_founder))
      former_leases_end_ = Clock::now() + peers_.lease();
  }

  Candidate candidate() const {
    Candidate now = self_;
    now.formed = relay_.formed();
    now.chain_version = replica_->label().chain_version;
    now.is_partial = replica_->label().is_partial != 0;
    now.has_diverged = replica_->label().has_diverged != 0;
    return now;
  }

  void check_is_covered(const Chain& chain) {
    if (chain.covers(candidate()) ||
        std::ranges::count(chain.links, self_.replica, &ChainLink::replica) != 0)
      return;
    replica_->mark_diverged();
    fail(Errc::kMisuse,
         "this data directory may have writes that the chain at {} lacks, because etcd has lost or "
         "been restored past them; it is left as it is. To go on from it, stop all agents, and "
         "start it first under a new --cluster name. To give those writes up, empty it",
         chain.links.front().url);
  }

  void adopt(Chain chain) {
    if (chain.file_system != replica_->label().file_system)
      fail(Errc::kMisuse, "etcd now has another file system under this name");
    if (!peers_.adopt(std::move(chain))) return;
    relay_.end_round();
    if (peers_.place()) self_.is_near = false;
    if (!membership_) return;
    std::string urls;
    for (const ChainLink& link : peers_.chain().links) add_with_comma(urls, link.url);
    tell("epoch {}: the chain is {}{}", peers_.chain().chain_version, urls,
         peers_.place() ? "" : "; this agent has no place in it yet");
  }

  /// An agent that is left out because the chain is full serves its clients through the chain's
  /// links.
  bool is_serving() const {
    const std::optional<std::size_t> place = peers_.place();
    const std::vector<ChainLink>& links = peers_.chain().links;
    if (!place)
      return links.size() == kLongestChain &&
             std::ranges::count(links, self_.replica, &ChainLink::replica) == 0;
    return place == 0U ? relay_.is_leading() : links[*place].is_complete;
  }

  void keep_chain() {
    const Duration pause = std::min<Duration>(peers_.lease() / 64, 100ms);
    for (Time next_complaint = Clock::now() + 2 * peers_.lease();; sleep_for(pause)) {
      if (const std::exception_ptr failure = replica_->failure()) std::rethrow_exception(failure);
      try {
        const std::optional<std::size_t> place = peers_.place();
        // A head that has been a link in this process knows the sessions. A restarted head has lost
        // them, so it must wait until their leases have expired, or it could grant conflicting
        // leases.
        const bool may_lead = relay_.formed() != 0 || Clock::now() >= former_leases_end_;
        if (place == 0U && !relay_.is_leading() && may_lead) relay_.open_round();
        if (!place && !self_.is_near && peers_.chain().links.size() < kLongestChain &&
            peers_.chain().covers(candidate())) {
          relay_.catch_up_as_spare();
          self_.is_near = !peers_.place();
        }
        next_complaint = Clock::now() + 2 * peers_.lease();
      } catch (const Error& error) {
        if (Clock::now() < next_complaint) continue;
        tell("waiting for the chain: {}", error.what());
        next_complaint = Clock::now() + 10s;
      }
    }
  }

  void keep_sessions() {
    etcd::repeat_forever(peers_.lease() / 4, /*logs=*/false, [this] {
      sleep_for(peers_.lease() / 4);
      head_.tick();
    });
  }

  const AgentOptions& options_;
  runtime::StageFigures figures_;
  std::unique_ptr<ChainMember> membership_;
  std::unique_ptr<Replica> replica_;
  Candidate self_{replica_->label().replica, random_word(), {}};
  ChainPeers peers_{self_.run, options_.fabric};
  Relay relay_{*replica_, peers_, figures_};
  Head head_{*replica_, relay_, peers_};
  HeadLink link_{head_, peers_};
  ClientService clients_{
      *replica_, peers_, {link_, figures_, options_.chunks_in_flight}, options_.fabric};
  std::vector<rpc::Server> servers_;
  Time former_leases_end_{};
};

}  // namespace

void run_agent(Disk& disk, const AgentOptions& options,
               FunctionRef<void(std::span<const std::string>)> on_ready) {
  runtime::Core& core = runtime::Core::here();
  auto& agent = core.start<Agent>(disk, options);
  const ScopeGuard stop{[&] { core.stop(agent); }};
  agent.run(on_ready);
  const Shield shield;
  agent.stop();
  agent.close();
}

}  // namespace pippin::fs
