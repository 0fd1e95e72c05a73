#include <cstdio>
#include <memory>

#include <fmt/core.h>

#include <pippin/pippin.h>

#include "apps/commands.h"
#include "apps/common_flags.h"
#include "base/text.h"
#include "rdma/node/server.h"

namespace pippin::apps {
namespace {

struct Flags {
  rdma::NodeOptions node;
  std::string metrics;
  unsigned cores = 0;
};

void serve(const Flags& flags) {
  const auto announce = [&](const std::string& url) {
    fmt::print("serving {} at {}\n", format_size(flags.node.memory), url);
    std::fflush(stdout);
  };
  const bool executes_verbs = to_lower(flags.node.url).find("tcp://") != std::string::npos;
  // Not by `stop_on_signal`, whose interruption would hide a save that fails.
  run({.cores = executes_verbs ? flags.cores : 1, .pin = false, .metrics = flags.metrics}, [&] {
    Signals stop{SIGINT, SIGTERM};
    auto node = spawn([&] { rdma::serve_memory_node(flags.node, announce); });
    wait_any(node, stop);
    node.cancel();
    node.join();
  });
}

}  // namespace

void add_memnode_command(CLI::App& app) {
  const auto flags = std::make_shared<Flags>();
  CLI::App& command = *app.add_subcommand("memnode", "Lend memory to clients, until stopped");
  command.footer("Example: pippin memnode --listen shm://demo --memory 1GiB");
  command
      .add_option("--listen", flags->node.url,
                  "shm://NAME, tcp://HOST:PORT, both with a comma, or verbs://HOST:PORT")
      ->type_name("URL")
      ->required();
  add_memory_flag(command, flags->node.memory, "How much to lend, such as 512MiB or 4G")
      ->required();
  command
      .add_option("--advertise", flags->node.advertise,
                  "The RDMA device's address, if it is not that of --listen")
      ->type_name("HOST");
  add_number_flag(command, "--cores", "How many threads execute verbs for tcp (all that there are)",
                  {1, 1024},
                  [flags](std::uint64_t count) { flags->cores = static_cast<unsigned>(count); });
  command
      .add_option("--data-dir", flags->node.data_folder,
                  "Where to keep the memory over a clean stop")
      ->type_name("DIR");
  add_metrics_flag(command, flags->metrics);
  add_fabric_flags(command, flags->node.fabric);
  command.callback([flags] { serve(*flags); });
}

}  // namespace pippin::apps
