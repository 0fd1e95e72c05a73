#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>  // With the next, it defines what a `CLI::App` needs to link.
#include <CLI/Formatter.hpp>

// Each function adds a subcommand whose callback does the work. A callback fails by throwing:
// `Errc::kInvalidArgument` becomes exit status 2, and anything else 1. Every long option gets its
// `PIPPIN_*` variable afterwards.
namespace pippin::apps {

/// Thrown to set the exit status by a callback that has already printed its own message.
struct Exit {
  int status;
};

void add_ycsb_command(CLI::App& app);
void add_memnode_command(CLI::App& app);
void add_cluster_command(CLI::App& app);
void add_fs_command(CLI::App& app);
void add_serve_command(CLI::App& app);
void add_kv_command(CLI::App& app);
void add_inspect_command(CLI::App& app);
void add_bench_command(CLI::App& app);
void add_sim_command(CLI::App& app);
void add_check_command(CLI::App& app);
void add_nic_command(CLI::App& app);
void add_doctor_command(CLI::App& app);
void add_help_commands(CLI::App& app);

}  // namespace pippin::apps
