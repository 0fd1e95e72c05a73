#include <iostream>

#include <pippin/pippin.h>

#include "apps/bench/shapes.h"
#include "apps/bench/suite.h"
#include "base/fail.h"
#include "rpc/core_context.h"

namespace pippin::bench {
namespace {

struct RpcArguments : CommonArguments {
  std::string url = "tcp://127.0.0.1:0";
  bool serve = false;
  bool connect = false;
  std::vector<std::uint64_t> sizes{512};
  std::vector<std::uint64_t> in_flight{1, 512};
  std::uint64_t copy_below = 0;
  rdma::Options fabric;
  std::string metrics;
  bool busy_poll = false;
};

const rpc::Method<Text, Text> kEchoMethod{"bench.echo"};

rpc::Server start_rpc_server(const RpcArguments& arguments) {
  return rpc::Server::listen(arguments.url,
                             rpc::Handlers{}.on(kEchoMethod, [](const Text& text) { return text; }),
                             {.copy_below = arguments.copy_below, .fabric = arguments.fabric});
}

void measure_calls(Sheet& sheet, const rpc::Client& client, Duration window, std::uint64_t size,
                   std::uint64_t in_flight) {
  const rpc::Buffer buffer{size};
  std::ranges::fill(buffer.bytes(), std::byte{'e'});
  const Text request{as_text(buffer.bytes())};
  const rpc::CoreContext::Counters before = rpc::CoreContext::here().counters();

  Stopwatch stopwatch{window};
  FiberGroup callers{OnFailure::kCancelOthers};
  for (std::uint64_t i = 0; i < in_flight; ++i) {
    callers.spawn([&] {
      stopwatch.repeat([&] {
        if (client.call(kEchoMethod, request)->text == request.text) return;
        fail(Errc::kCorrupt, "the server did not echo what it was sent");
      });
    });
  }
  callers.join();

  const rpc::CoreContext::Counters& after = rpc::CoreContext::here().counters();
  const Measurement& result = stopwatch.result();
  sheet.add({{"size", size}, {"in_flight", in_flight}}, result,
            {{"gigabits", result.rate() * static_cast<double>(size) * 8e-9},
             {"frames_per_doorbell", static_cast<double>(after.frames - before.frames) /
                                         static_cast<double>(after.doorbells - before.doorbells)}});
}

void measure_rpc(Sheet& sheet, const RpcArguments& arguments, const std::string& url) {
  const auto client =
      rpc::Client::connect(url, {.copy_below = arguments.copy_below, .fabric = arguments.fabric});
  for (const std::uint64_t size : arguments.sizes) {
    for (const std::uint64_t count : arguments.in_flight) {
      if (size * count > 2 * kGiB) {
        fail(Errc::kInvalidArgument, "{} calls of {} are more than 2 GiB; lower --in-flight", count,
             format_size(size));
      }
      measure_calls(sheet, client, arguments.window, size, count);
    }
  }
}

void run_rpc_suite(RpcArguments& arguments) {
  using namespace std::chrono_literals;
  if (arguments.serve) {
    return run({.cores = 1, .metrics = arguments.metrics, .busy_poll = arguments.busy_poll}, [&] {
      Signals stop{SIGINT, SIGTERM};
      rpc::Server server = start_rpc_server(arguments);
      std::cout << "listening on " << server.url() << std::endl;
      stop.wait();
      server.stop(1s);
    });
  }
  const std::string scheme = Url::parse(arguments.url).scheme;
  const bool simulated = scheme == "sim";
  if (arguments.window == 0s) arguments.window = simulated ? 5ms : 1s;
  // The callers take the second CPU, and leave the first to the server.
  Options options{.cores = arguments.connect ? 1U : 2U, .first_cpu = 1, .stop_on_signal = true};
  options.metrics = arguments.metrics;
  options.busy_poll = arguments.busy_poll;
  if (simulated) options.simulation_seed = 1;
  Sheet sheet{"rpc"};
  sheet.facts().update({{"transport", scheme}, {"simulated", simulated}});
  sheet.fill_and_print(arguments.json, [&] {
    run(options, [&] {
      if (arguments.connect) return measure_rpc(sheet, arguments, arguments.url);
      on_core(1, [&] {
        const rpc::Server server = start_rpc_server(arguments);
        on_core(0, [&] { measure_rpc(sheet, arguments, server.url()); });
      });
    });
  });
}

std::uint64_t parse_message_size(std::string_view flag, std::string_view text) {
  const std::uint64_t size = parse_size(text);
  if (size != 0 && size <= 64 * kMiB) return size;
  fail(Errc::kInvalidArgument, "{}: {} is not from 1 byte to 64 MiB", flag, quote(text));
}

}  // namespace

void add_rpc_suite(CLI::App& suites) {
  const auto arguments = std::make_shared<RpcArguments>();
  arguments->window = {};
  CLI::App& command = *suites.add_subcommand("rpc", "Calls that echo a string");
  arguments->add_flags(command);
  command.add_option("--url", arguments->url, "Where the server listens")
      ->type_name("URL")
      ->capture_default_str();
  command.add_flag("--serve", arguments->serve, "Be only the server, until stopped")
      ->excludes(command.add_flag("--connect", arguments->connect, "Be only the client"));
  add_list(command, "--size", "Of the string (512)", arguments->sizes,
           [](std::string_view text) { return parse_message_size("--size", text); });
  add_number_list(command, "--in-flight", "How many calls at once (1,512)", arguments->in_flight,
                  {1, 100'000});
  const auto set_copy_below = [arguments](const std::string& text) {
    arguments->copy_below = parse_message_size("--copy-below", text);
  };
  command
      .add_option_function<std::string>("--copy-below", set_copy_below,
                                        "Copy shorter strings, and gather the others")
      ->type_name("SIZE");
  apps::add_metrics_flag(command, arguments->metrics);
  apps::add_busy_poll_flag(command, arguments->busy_poll);
  apps::add_fabric_flags(command, arguments->fabric);
  command.callback([arguments] { run_rpc_suite(*arguments); });
}

}  // namespace pippin::bench
