#include <cstdio>
#include <filesystem>
#include <memory>

#include <pippin/pippin.h>

#include "apps/commands.h"
#include "apps/common_flags.h"
#include "apps/fs/mount.h"
#include "base/fail.h"
#include "base/text.h"
#include "fs/agent/agent.h"
#include "fs/storage/check.h"
#include "rdma/open/fabrics.h"
#include "runtime/log.h"

namespace pippin::apps {
namespace {

struct FsArguments {
  std::string data_dir;
  std::string agent_url;
  MountOptions mount;
  fs::Options client;
  fs::AgentOptions agent;
  std::string listen;
  std::string cluster;
  Duration lease{};
  std::string metrics;
  bool busy_poll = false;
  std::vector<std::string> folders;
  bool repairs = false;
};

void say(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

bool has_file_system(const std::string& folder) {
  std::error_code ignored;
  return std::filesystem::exists(folder + "/blocks", ignored);
}

/// Tells the user, who might otherwise mistake a mistyped path for lost files.
void tell_if_new(const std::string& folder) {
  if (!has_file_system(folder)) runtime::log("{} has no file system yet", quote(folder));
}

/// Runs `work` until a signal cancels it. Only `work` is cancelled, not the runtime, so that a
/// failure during its shutdown is still reported.
void until_signal(FunctionRef<void()> work) {
  Signals stop{SIGINT, SIGTERM};
  auto fiber = spawn(work);
  wait_any(fiber, stop);
  fiber.cancel();
  fiber.join();
}

void mount_folder(FsArguments& arguments) {
  if (arguments.data_dir.empty() == arguments.agent_url.empty())
    fail(Errc::kInvalidArgument,
         "give either --data-dir, for an agent of its own, or --agent, to join one that runs");
  MountOptions& options = arguments.mount;
  options.is_alone = arguments.agent_url.empty();
  check_can_mount(options);
  if (options.is_alone) {
    const std::string inside =
        std::filesystem::weakly_canonical(std::filesystem::absolute(arguments.data_dir)) / "";
    if (inside.starts_with((std::filesystem::canonical(options.folder) / "").string()))
      fail(Errc::kInvalidArgument, "--data-dir cannot be inside the directory that is mounted");
    tell_if_new(arguments.data_dir);
  }
  outlive_the_terminal();
  run({.cores = options.is_alone ? std::min(2U, available_cores()) : 1,
       .pin = false,
       .metrics = arguments.metrics,
       .busy_poll = arguments.busy_poll},
      [&] {
        until_signal([&] {
          const fs::FileSystem files =
              options.is_alone ? fs::FileSystem::open(arguments.data_dir, arguments.client)
                               : fs::FileSystem::connect(arguments.agent_url, arguments.client);
          try {
            serve_mount(files, options, [&] { say(fmt::format("mounted on {}", options.folder)); });
          } catch (const Cancelled&) {
            // Cancellation is a normal way to stop.
          }
          const Shield shield;
          files.sync();
        });
      });
}

void serve_agent(FsArguments& arguments) {
  fs::AgentOptions& options = arguments.agent;
  for (const std::string_view url : split(arguments.listen, ','))
    options.listen.push_back(rdma::parse_fabric_url(url).to_string());
  std::ranges::stable_partition(options.listen,
                                [](const std::string& url) { return url.starts_with("shm:"); });
  if (!options.advertise.empty())
    options.advertise = rdma::parse_fabric_url(options.advertise).to_string();
  if (arguments.lease != Duration{}) options.lease = whole_lease(arguments.lease);
  if (!arguments.cluster.empty()) {
    options.cluster = etcd::ClusterUrl::parse(arguments.cluster);
    const Url reached = rdma::parse_fabric_url(options.advertise.empty() ? options.listen.back()
                                                                         : options.advertise);
    if (reached.scheme == "shm" || reached.place.starts_with("0.0.0.0:") ||
        reached.place.starts_with("[::]:")) {
      fail(Errc::kInvalidArgument,
           "other agents cannot reach {}; add tcp://THIS_HOST:PORT to --listen, or give it as "
           "--advertise",
           reached.to_string());
    }
  }
  tell_if_new(arguments.data_dir);
  outlive_the_terminal();
  run({.cores = 1, .pin = false, .metrics = arguments.metrics, .busy_poll = arguments.busy_poll},
      [&] {
        until_signal([&] {
          fs::run_agent(*fs::Disk::open(arguments.data_dir), options,
                        [](std::span<const std::string> urls) {
                          for (const std::string& url : urls) say("serving at " + url);
                        });
        });
      });
}

void check_folders(FsArguments& arguments) {
  std::vector<std::unique_ptr<fs::Disk>> owned;
  std::vector<fs::Disk*> disks;
  for (const std::string& folder : arguments.folders) {
    if (!has_file_system(folder))
      fail(Errc::kInvalidArgument, "{} is no data directory of a file system: there is no {}",
           quote(folder), quote(folder + "/blocks"));
    disks.push_back(owned.emplace_back(fs::Disk::open(folder)).get());
  }
  fs::CheckReport report;
  run({.cores = 1, .pin = false, .stop_on_signal = true},
      [&] { report = fs::check(disks, arguments.repairs); });
  bool is_sound = report.differences.empty();
  for (std::size_t i = 0; i < disks.size(); ++i) {
    const auto& [inodes, blocks, repaired, faults] = report.disks[i];
    fmt::print("{}: {}; {} inodes, {} blocks{}\n", arguments.folders[i],
               faults.empty() ? "sound" : "DAMAGED", inodes, blocks,
               repaired != 0 ? fmt::format(", {} repaired", repaired) : "");
    for (const std::string& fault : faults) fmt::print("  {}\n", fault);
    is_sound &= faults.empty();
  }
  for (const std::string& difference : report.differences) fmt::print("{}\n", difference);
  if (!is_sound) throw Exit{1};
  if (disks.size() > 1) fmt::print("the replicas are alike\n");
}

}  // namespace

void add_fs_command(CLI::App& app) {
  const auto arguments = std::make_shared<FsArguments>();
  CLI::App& command = *app.add_subcommand("fs", "Mount, serve and check a file system");
  command.require_subcommand(1);
  const auto add_action = [&](const char* name, const char* help, void (*act)(FsArguments&)) {
    return command.add_subcommand(name, help)->callback([arguments, act] { act(*arguments); });
  };
  constexpr const char* kSizeHelp = "Of a new file system (4GiB, or a quarter of the free disk)";

  CLI::App& mount = *add_action("mount", "Mount it through FUSE, until stopped", mount_folder);
  mount.add_option("DIR", arguments->mount.folder, "Where")->required();
  mount
      .add_option("--data-dir", arguments->data_dir,
                  "Where it is kept, with an agent inside this process")
      ->type_name("DIR");
  add_size_flag(mount, "--size", arguments->client.size, kSizeHelp);
  mount.add_option("--agent", arguments->agent_url, "Or else a running agent, such as shm://NAME")
      ->type_name("URL");
  mount
      .add_option("--listen", arguments->client.listen,
                  "For an agent on another host: where it fetches the log")
      ->type_name("URL");
  add_size_flag(mount, "--log-size", arguments->client.log_size,
                "How far writes may be ahead of the agent (32MiB)");
  mount.add_flag("--allow-other", arguments->mount.allows_others,
                 "Let other users in, as the modes allow");
  add_metrics_flag(mount, arguments->metrics);
  add_busy_poll_flag(mount, arguments->busy_poll);
  add_fabric_flags(mount, arguments->client.fabric);

  CLI::App& agent =
      *add_action("agent", "Serve a data directory to clients, alone or as a replica", serve_agent);
  agent.add_option("--data-dir", arguments->data_dir, "Where it is kept")
      ->type_name("DIR")
      ->required();
  add_size_flag(agent, "--size", arguments->agent.size, kSizeHelp);
  agent
      .add_option("--listen", arguments->listen,
                  "shm://NAME, tcp://HOST:PORT or verbs://HOST:PORT; several with commas")
      ->type_name("URL")
      ->required();
  agent
      .add_option("--cluster", arguments->cluster,
                  "Join, or found, the chain at etcd://HOST:PORT/NAME")
      ->type_name("URL");
  agent
      .add_flag("--detach", arguments->agent.detaches,
                "Make a replica a file system of its own, which cannot rejoin")
      ->excludes("--cluster");
  agent
      .add_option("--advertise", arguments->agent.advertise,
                  "Where other agents reach it, if not at --listen")
      ->type_name("URL");
  add_duration_flag(agent, "--lease", arguments->lease,
                    "How long an agent or a client may be silent (3s)", std::chrono::hours{1});
  add_number_flag(agent, "--chunks-in-flight",
                  "How many MiB of each client's log are at work at once (16)", {1, 256},
                  [arguments](std::uint64_t count) {
                    arguments->agent.chunks_in_flight = static_cast<unsigned>(count);
                  });
  add_metrics_flag(agent, arguments->metrics);
  add_busy_poll_flag(agent, arguments->busy_poll);
  add_fabric_flags(agent, arguments->agent.fabric);

  CLI::App& check = *add_action(
      "check", "Verify data directories that are not in use, and compare them", check_folders);
  check.add_option("DIR", arguments->folders, "One, or the replicas of one file system")
      ->required()
      ->take_all();
  check.add_flag("--repair", arguments->repairs, "Repair a damaged block from another of them");
}

}  // namespace pippin::apps
