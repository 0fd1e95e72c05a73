#include <deque>
#include <iostream>

#include <pippin/pippin.h>

#include "apps/bench/server_clock.h"
#include "apps/bench/suite.h"
#include "apps/bench/udp_load.h"

namespace pippin::bench {
namespace {

using namespace std::chrono_literals;

struct UdpArguments : CommonArguments {
  Options runtime{.cores = 1};
  std::string serve;
  std::string connect;
  std::uint64_t server_pid = 0;
  std::vector<std::uint64_t> sizes{64};
  std::vector<std::uint64_t> in_flight{1, 128};
  std::vector<std::uint64_t> rates;
  std::uint64_t batch = 64;
  std::uint64_t flows = 1;
};

void serve_udp(const UdpArguments& arguments) {
  Signals stop{SIGINT, SIGTERM};
  auto first = net::UdpSocket::bind(arguments.serve, {.share_port = core_count() > 1});
  const std::string address = first.address().to_string();
  Latch bound{core_count()};
  FiberGroup server;
  server.spawn([&] {
    on_each_core([&] {
      auto own =
          this_core() == 0 ? std::move(first) : net::UdpSocket::bind(address, {.share_port = true});
      on_core(0, [&] { bound.count_down(); });
      echo_datagrams(own, arguments.batch);
    });
  });
  if (wait_any(bound, server, stop) == 0) {
    std::cout << "listening on " << address << std::endl;
    wait_any(server, stop);
  }
  server.cancel();
  server.join();
}

void measure_flows(Sheet& sheet, const UdpArguments& arguments, const net::Address& server,
                   const ServerClock& clock, UdpFlow::Plan plan) {
  Json settings{{"size", plan.size}};
  settings.update(plan.rate != 0 ? Json{{"rate", plan.rate}} : Json{{"in_flight", plan.in_flight}});
  plan.rate /= static_cast<double>(arguments.flows);
  std::deque<UdpFlow> flows;
  while (flows.size() < arguments.flows) flows.emplace_back(server, plan);
  sheet.facts()["backend"] = flows.front().backend();

  const Time begin = Clock::now() + arguments.window / 10;
  const Time end = begin + arguments.window;
  const auto result = std::make_unique<Measurement>();
  result->seconds = seconds_in(arguments.window);
  FiberGroup fibers{OnFailure::kCancelOthers};
  for (UdpFlow& flow : flows) fibers.spawn([&] { flow.run(begin, end, *result); });
  sleep_until(begin);
  const std::optional<double> before = clock.seconds();
  sleep_until(end);
  const std::optional<double> after = clock.seconds();
  fibers.join();

  double sent = 0;
  double echoed = 0;
  for (const UdpFlow& flow : flows) {
    sent += static_cast<double>(flow.sent());
    echoed += static_cast<double>(flow.echoed());
  }
  Json extras{{"loss_percent", 100 * std::max(1 - echoed / sent, 0.0)}};
  if (before && after)
    extras["ops_per_server_second"] = static_cast<double>(result->operations) / (*after - *before);
  sheet.add(std::move(settings), *result, extras);
}

void measure_udp(Sheet& sheet, const UdpArguments& arguments, const net::Address& server,
                 const ServerClock& clock) {
  for (const std::uint64_t size : arguments.sizes) {
    for (const std::uint64_t rate : arguments.rates) {
      measure_flows(sheet, arguments, server, clock,
                    {size, arguments.batch, 0, static_cast<double>(rate)});
    }
    if (!arguments.rates.empty()) continue;
    for (const std::uint64_t count : arguments.in_flight) {
      measure_flows(sheet, arguments, server, clock, {size, arguments.batch, count});
    }
  }
}

void run_udp_suite(UdpArguments& arguments) {
  Options& options = arguments.runtime;
  if (!arguments.serve.empty()) return run(options, [&] { serve_udp(arguments); });
  if (arguments.connect.empty() && !options.udp.empty() && to_lower(options.udp) != "kernel") {
    fail(Errc::kInvalidArgument,
         "with --udp, each side needs a process of its own; give --serve or --connect");
  }
  // The load takes the second CPU, and leaves the first to the server.
  options.cores = arguments.connect.empty() ? 2 : 1;
  options.first_cpu = 1;
  options.stop_on_signal = true;
  Sheet sheet{"udp"};
  sheet.fill_and_print(arguments.json, [&] {
    run(options, [&] {
      if (!arguments.connect.empty()) {
        return measure_udp(sheet, arguments, net::Address::resolve(arguments.connect).front(),
                           ServerClock::of_process(arguments.server_pid));
      }
      on_core(1, [&] {
        auto socket = net::UdpSocket::bind("0");
        const ServerClock clock = ServerClock::of_this_thread();
        FiberGroup server;
        server.spawn([&] { echo_datagrams(socket, arguments.batch); });
        on_core(0, [&] { measure_udp(sheet, arguments, socket.address(), clock); });
        server.cancel();
      });
    });
  });
}

std::uint64_t parse_datagram_size(std::string_view text) {
  const std::uint64_t size = parse_size(text);
  if (size >= UdpFlow::kSmallest && size <= 65'507) return size;
  fail(Errc::kInvalidArgument, "--size: {} is not from {} to 65,507 bytes", quote(text),
       UdpFlow::kSmallest);
}

}  // namespace

void add_udp_suite(CLI::App& suites) {
  const auto arguments = std::make_shared<UdpArguments>();
  arguments->window = 1s;
  CLI::App& command = *suites.add_subcommand("udp", "An echo server for datagrams, and its load");
  arguments->add_flags(command);
  command.add_option("--udp", arguments->runtime.udp, "kernel, or dpdk://DEVICE?address=IP/PREFIX")
      ->type_name("KIND");
  CLI::Option* const connect =
      command.add_option("--connect", arguments->connect, "Be only the load, for this server")
          ->type_name("ADDR");
  CLI::Option* const serve =
      command.add_option("--serve", arguments->serve, "Be only the server, until stopped")
          ->type_name("ADDR")
          ->excludes(connect);
  apps::add_number_flag(
      command, "--cores", "Of the server (1)", {1, 1024},
      [=](std::uint64_t count) { arguments->runtime.cores = static_cast<unsigned>(count); })
      ->needs(serve);
  apps::add_number_flag(command, "--batch", "The most datagrams in one call (64)", {1, 1024},
                        [=](std::uint64_t count) { arguments->batch = count; });
  apps::add_number_flag(command, "--flows", "How many sockets send (1)", {1, 10'000},
                        [=](std::uint64_t count) { arguments->flows = count; });
  add_list(command, "--size", "Of a datagram's payload (64)", arguments->sizes,
           parse_datagram_size);
  add_number_list(command, "--in-flight", "How many each flow keeps under way (1,128)",
                  arguments->in_flight, {1, 100'000});
  add_number_list(command, "--rate", "Instead, datagrams a second, whatever comes back",
                  arguments->rates, {1, 1'000'000'000});
  apps::add_number_flag(command, "--server-pid", "The server's process, to measure its CPU time",
                        {1, INT32_MAX}, [=](std::uint64_t pid) { arguments->server_pid = pid; })
      ->needs(connect);
  apps::add_metrics_flag(command, arguments->runtime.metrics);
  command.callback([arguments] { run_udp_suite(*arguments); });
}

}  // namespace pippin::bench
