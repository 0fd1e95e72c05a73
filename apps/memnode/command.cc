#include <cstdio>
#include <memory>

#include <pippin/pippin.h>

#include "apps/commands.h"
#include "apps/common_flags.h"
#include "base/fail.h"
#include "base/text.h"
#include "kv/cluster/member/agent.h"
#include "kv/cluster/member/checkpoints.h"
#include "rdma/open/fabrics.h"
#include "rdma/open/node_server.h"
#include "runtime/log.h"

namespace pippin::apps {
namespace {

struct Flags {
  rdma::NodeOptions node;
  std::string metrics;
  bool busy_poll = false;
  unsigned cores = 0;
  std::string cluster;
  std::optional<unsigned> copies;
  Duration lease{};
  Duration checkpoint_period{};
};

void announce(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

/// The URL under which the cluster knows a node that listens at `listened`.
std::string advertised_url(const std::string& listened, const std::string& advertise) {
  const Url url = rdma::parse_fabric_url(listened);
  HostPort place = url.host_and_port();
  const bool is_wildcard = place.host == "0.0.0.0" || place.host == "::";
  if (is_wildcard && advertise.empty()) {
    fail(Errc::kInvalidArgument,
         "others cannot reach this node at {}; give --advertise the address that they should use",
         listened);
  }
  if (!advertise.empty() && (is_wildcard || url.scheme == "tcp")) {
    const bool has_port = std::ranges::count(advertise, ':') == 1 || advertise.starts_with('[');
    place = has_port ? HostPort::parse(advertise) : HostPort{advertise, place.port};
  }
  return Url{url.scheme, place.to_string()}.to_string();
}

std::optional<kv::cluster::AgentOptions> agent_options_of(const Flags& flags) {
  if (flags.cluster.empty()) {
    if (!flags.copies && flags.lease == Duration{}) return std::nullopt;
    fail(Errc::kInvalidArgument, "--copies and --lease need --cluster");
  }
  const std::string listened = to_lower(flags.node.url);
  if (listened.find("tcp:") == std::string::npos && listened.find("verbs:") == std::string::npos) {
    fail(Errc::kInvalidArgument,
         "with --cluster or PIPPIN_CLUSTER, a node must --listen on tcp or verbs, since a client "
         "of shm cannot be fenced");
  }
  kv::cluster::AgentOptions options{
      kv::cluster::ClusterUrl::parse(flags.cluster), {}, flags.node.fabric, flags.copies};
  if (flags.lease != Duration{}) options.lease = whole_lease(flags.lease);
  options.outage = flags.node.outage;
  return options;
}

/// Turns SIGINT and SIGTERM into two events: `first` asks the node to stop, and `second` overrides
/// whatever delays the stop.
struct StopSignals {
  StopSignals() {
    listener.spawn({.name = "stop signals"}, [this] {
      signals.wait();
      first.set();
      // The `timeout` command signals a process and then its process group. Ignore signals for a
      // moment, or that single request would count as two.
      const Deadline echoes{std::chrono::milliseconds{100}};
      while (signals.wait_until(echoes)) {
      }
      signals.wait();
      second.set();
    });
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() { listener.cancel(); }

  Signals signals{SIGINT, SIGTERM};
  Event first;
  Event second;
  FiberGroup listener;
};

void serve(const Flags& flags) {
  outlive_the_terminal();
  std::optional<kv::cluster::AgentOptions> agent_options = agent_options_of(flags);
  if (flags.checkpoint_period != Duration{} && flags.node.data_folder.empty())
    fail(Errc::kInvalidArgument, "--checkpoint-every needs --data-dir");
  const bool executes_verbs = to_lower(flags.node.url).find("tcp://") != std::string::npos;
  const Options options{.cores = executes_verbs ? flags.cores : 1,
                        .pin = false,
                        .metrics = flags.metrics,
                        .busy_poll = flags.busy_poll};
  // `stop_on_signal` is not used, because the interruption that it throws would hide a failed save.
  run(options, [&] {
    StopSignals stop;
    Event is_serving;
    Event is_listening;
    const auto on_ready = [&](const std::string& url) {
      if (agent_options && !url.starts_with("shm:")) {
        agent_options->url = advertised_url(url, flags.node.advertise);
        is_listening.set();
      }
      is_serving.set();
      announce(fmt::format("serving {} at {}", format_size(flags.node.memory), url));
    };
    rdma::NodeOptions node_options = flags.node;
    node_options.should_save_again = [&](const Error& error) {
      runtime::log(
          "this node stays up, because it cannot save its memory, and will try again: {}. "
          "A second signal stops it regardless.",
          error.what());
      return !stop.second.wait_for(std::chrono::seconds{5});
    };
    const auto folder = kv::SnapshotFolder::of_directory(flags.node.data_folder);
    kv::CheckpointOptions checkpoint_options{folder.get()};
    if (flags.checkpoint_period != Duration{}) checkpoint_options.period = flags.checkpoint_period;
    kv::NodeCheckpoints* checkpoints = nullptr;
    node_options.recover = [&](const std::string& url, const rdma::NodeStart& start) {
      checkpoints = &runtime::Core::here().start<kv::NodeCheckpoints>(url, flags.node.fabric,
                                                                      checkpoint_options);
      checkpoints->recover(start);
      if (!agent_options) return kv::cluster::check_may_run_alone(url, flags.node.fabric, *folder);
      agent_options->url = url;
      agent_options->checkpoints = checkpoint_options;
      agent_options->folder = start.folder;
      kv::cluster::prepare_to_join(*agent_options, start);
    };
    auto node = spawn([&] { rdma::serve_memory_node(node_options, on_ready); });
    auto checkpointer = spawn([&] {
      is_serving.wait();
      if (checkpoints != nullptr) checkpoints->run();
    });
    Event is_to_leave;
    bool has_joined = false;
    auto agent = spawn([&] {
      is_listening.wait();
      run_agent(*agent_options, is_to_leave, [&] {
        has_joined = true;
        announce(fmt::format("joined {} as {}", agent_options->cluster.name, agent_options->url));
      });
    });
    if (wait_any(node, agent, stop.first) == 2 && has_joined) {
      is_to_leave.set();
      wait_any(node, agent, stop.second);
    }
    checkpointer.cancel();
    agent.cancel();
    wait_any(checkpointer);
    wait_any(agent);
    node.cancel();
    node.join();
    try {
      agent.join();
    } catch (const Error& error) {
      if (error.code() != Errc::kCancelled) throw;
    }
  });
}

}  // namespace

void add_memnode_command(CLI::App& app) {
  const auto flags = std::make_shared<Flags>();
  CLI::App& command = *app.add_subcommand("memnode", "Lend memory to clients, until stopped");
  command
      .add_option("--listen", flags->node.url,
                  "shm://NAME, tcp://HOST:PORT, both with a comma, or verbs://HOST:PORT")
      ->type_name("URL")
      ->required();
  add_size_flag(command, "--memory", flags->node.memory, "How much to lend, such as 512MiB or 4G")
      ->required();
  command
      .add_option("--advertise", flags->node.advertise,
                  "The address for a cluster, or the RDMA device's, if not that of --listen")
      ->type_name("HOST");
  add_number_flag(command, "--cores", "How many threads execute verbs for tcp (all that there are)",
                  {1, 1024},
                  [flags](std::uint64_t count) { flags->cores = static_cast<unsigned>(count); });
  command
      .add_option("--data-dir", flags->node.data_folder,
                  "Where to keep the memory over a stop or a crash")
      ->type_name("DIR");
  add_duration_flag(command, "--checkpoint-every", flags->checkpoint_period,
                    "How often to write what has changed to --data-dir (1min)",
                    std::chrono::hours{24 * 365});
  command.add_option("--cluster", flags->cluster, "Join, or found, etcd://HOST:PORT/NAME")
      ->type_name("URL");
  add_number_flag(command, "--copies", "For a new cluster: how many nodes have each key (2)",
                  {1, kv::cluster::kMostCopies},
                  [flags](std::uint64_t count) { flags->copies = static_cast<unsigned>(count); });
  add_duration_flag(command, "--lease", flags->lease,
                    "For a new cluster: how long a node or client may be silent (3s)",
                    std::chrono::hours{1});
  add_metrics_flag(command, flags->metrics);
  add_busy_poll_flag(command, flags->busy_poll);
  add_fabric_flags(command, flags->node.fabric);
  command.callback([flags] { serve(*flags); });
}

}  // namespace pippin::apps
