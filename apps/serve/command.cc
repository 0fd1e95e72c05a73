#include <cstdio>

#include <pippin/size.h>

#include "apps/commands.h"
#include "apps/common_flags.h"
#include "apps/serve/config_file.h"
#include "base/text.h"
#include "net/stack/settings.h"
#include "runtime/log.h"
#include "server/listen/listeners.h"

namespace pippin::apps {
namespace {

struct ServeFlags {
  serve::Settings settings;
  Options runtime{.stop_on_signal = true};
  std::string config;
  std::string thread_model = "auto";
  std::optional<unsigned> back_cores;
  std::optional<unsigned> hot_keys;
  std::optional<unsigned> back_ways;
};

/// Flags and environment variables take precedence over the file.
void apply_config(CLI::App& command, const std::string& path) {
  for (const auto& [flag, value, as_written, place] : serve::read_config(path)) {
    CLI::Option* const option = command.get_option_no_throw(flag);
    if (option == nullptr || flag == "--config" || option == command.get_help_ptr()) {
      fail(Errc::kInvalidArgument, "{}: there is no setting {}; pippin serve --help lists them",
           place, quote(flag.substr(2)));
    }
    const bool is_password = flag.starts_with("--password");
    if (option->count() != 0 ||
        (is_password && command.count("--password") + command.count("--password-file") != 0)) {
      continue;
    }
    try {
      const std::string kind = option->get_type_name();
      option->add_result(kind == "TEXT" || kind == "NAME" || kind == "FILE" ? as_written : value);
      option->run_callback();
    } catch (const std::runtime_error& error) {
      fail(Errc::kInvalidArgument, "{}: {}", place, error.what());
    }
  }
}

/// Refuses an empty password, or an unset shell variable would open the server to everyone.
void check_password(const CLI::App& command, const std::string& password) {
  const bool is_given = command.count("--password") != 0 ||
                        std::getenv("PIPPIN_PASSWORD") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  if (is_given && command.count("--password-file") != 0) {
    fail(Errc::kInvalidArgument,
         "there is both a password and a password file, by flags or PIPPIN_* variables; keep one");
  }
  if (is_given && password.empty())
    fail(Errc::kInvalidArgument, "the password is empty; give one, or leave the setting out");
}

std::optional<runtime::Staging> staging_of(const ServeFlags& flags, unsigned cores) {
  const std::string model = to_lower(trim(flags.thread_model));
  if (model == "staged") {
    if (cores < 2) fail(Errc::kInvalidArgument, "--thread-model staged needs --cores 2 or more");
    return runtime::Staging{flags.back_cores.value_or(cores / 2),
                            flags.hot_keys.value_or(runtime::HotSet::kMostKeys),
                            flags.back_ways.value_or(0)};
  }
  if (model != "auto" && model != "run-to-completion") {
    fail(Errc::kInvalidArgument, "--thread-model: {} is none of run-to-completion, staged and auto",
         quote(flags.thread_model));
  }
  if (flags.back_cores || flags.hot_keys || flags.back_ways) {
    fail(Errc::kInvalidArgument,
         "--back-cores, --hot-keys and --back-ways need --thread-model staged");
  }
  return model == "auto" ? std::nullopt : std::optional{runtime::Staging{}};
}

void run_server(ServeFlags& flags) {
  serve::Settings& settings = flags.settings;
  if ((settings.resp + settings.memcached + settings.memcached_udp + settings.rpc).empty())
    settings.resp = "6379";
  if (settings.max_value > settings.max_request) settings.max_value = settings.max_request;
  if (settings.store.memory != 0 && !Url::parse(settings.fabric).place.empty())
    runtime::log("--memory has no effect, since the memory node has a size of its own");
  net::stack::Settings::parse(flags.runtime.udp);  // A socket on loopback would never read it.
  if (flags.runtime.cores == 0) flags.runtime.cores = available_cores();
  settings.stages.fixed = staging_of(flags, flags.runtime.cores);
  outlive_the_terminal();
  try {
    run(flags.runtime, [&] {
      serve::Server server{settings, kv::Store::open(settings.fabric, settings.store)};
      serve::listen_and_serve(server, [](std::string_view protocol, const std::string& address) {
        fmt::print("listening for {} on {}\n", protocol, address);
        std::fflush(stdout);
      });
    });
  } catch (const Error& error) {
    if (error.code() != Errc::kInterrupted) throw;  // A signal is how a server is meant to end.
  }
}

void add_listener_flags(CLI::App& command, serve::Settings& settings) {
  const auto add_address = [&](const char* flag, std::string& address, const char* help) {
    command.add_option(flag, address, help)->type_name("ADDR");
  };
  add_address("--resp", settings.resp, "For Redis clients: PORT, HOST:PORT or unix:PATH");
  add_address("--memcached", settings.memcached, "For memcached clients");
  add_address("--memcached-udp", settings.memcached_udp, "For memcached clients, over UDP");
  add_address("--rpc", settings.rpc, "For kv::Remote; may also be a URL, such as shm://NAME");
  command
      .add_option_function<std::string>(
          "--password-file",
          [&](const std::string& path) { settings.password = read_secret(path, "password"); },
          "What clients must give; needed beyond loopback")
      ->type_name("FILE");
  command.add_option("--password", settings.password, "The same; other users can see a flag")
      ->type_name("TEXT");
  command.add_flag("--open-udp", settings.open_udp, "Allow UDP although it has no password");
}

void add_thread_flags(CLI::App& command, ServeFlags& flags) {
  const auto add_count = [&](const char* flag, const char* help, Range range, auto& count) {
    add_number_flag(command, flag, help, range, [&count](std::uint64_t number) {
      count = static_cast<unsigned>(number);
    })->group("Threads");
  };
  add_count("--cores", "How many threads serve (all that there are)", {1, 1024},
            flags.runtime.cores);
  add_count("--first-cpu", "Which CPU the first is pinned to (0)", {0, 1023},
            flags.runtime.first_cpu);
  command.add_option("--thread-model", flags.thread_model, "run-to-completion, staged or auto")
      ->type_name("MODEL")
      ->group("Threads");
  add_count("--back-cores", "Staged: the memory-resident cores (half)", {1, 1023},
            flags.back_cores);
  add_count("--hot-keys", "Staged: the size of the hot set (10000)",
            {0, runtime::HotSet::kMostKeys}, flags.hot_keys);
  add_count("--back-ways", "Staged: the cache ways that they may fill (all)", {1, 64},
            flags.back_ways);
}

}  // namespace

void add_serve_command(CLI::App& app) {
  const auto flags = std::make_shared<ServeFlags>();
  serve::Settings& settings = flags->settings;
  CLI::App& command = *app.add_subcommand("serve", "Serve a store to Redis and memcached clients");
  command.add_option("--config", flags->config, "A TOML file with any of these settings")
      ->type_name("FILE");
  add_listener_flags(command, settings);
  command.add_option("--udp", flags->runtime.udp, "kernel, or dpdk://DEVICE?address=IP/PREFIX")
      ->type_name("KIND");
  command.add_option("--fabric", settings.fabric, "A memory node's URL (an embedded one)")
      ->type_name("URL");
  command.add_option("--store", settings.store.name, "Which of the node's stores (default)")
      ->type_name("NAME");
  add_size_flag(command, "--memory", settings.store.memory,
                "The size of the embedded memory node (4GiB)");
  command.add_flag("--evict", settings.store.evict, "Make room by removing keys not used lately");
  add_metrics_flag(command, flags->runtime.metrics);
  add_busy_poll_flag(command, flags->runtime.busy_poll);

  add_thread_flags(command, *flags);
  add_number_flag(command, "--max-connections", "Those beyond are turned away (20000)",
                  {1, 1'000'000}, [&](std::uint64_t count) { settings.max_connections = count; })
      ->group("Limits");
  add_size_flag(command, "--max-value", settings.max_value, "The longest value (64MiB)",
                {kKiB, kv::kMaxValueSize})
      ->group("Limits");
  add_size_flag(command, "--max-request", settings.max_request,
                "The longest request, or transaction (128MiB)", {kKiB, 4 * kGiB})
      ->group("Limits");
  add_size_flag(command, "--max-unread", settings.max_unread,
                "The replies that a client may leave unread (256MiB)", {kKiB, 64 * kGiB})
      ->group("Limits");
  add_duration_flag(command, "--idle-timeout", settings.idle_timeout,
                    "Close a connection that is silent this long (never)")
      ->group("Limits");
  add_fabric_flags(command, settings.store.fabric);
  command.callback([flags, &command] {
    if (!flags->config.empty()) apply_config(command, flags->config);
    check_password(command, flags->settings.password);
    run_server(*flags);
  });
}

}  // namespace pippin::apps
