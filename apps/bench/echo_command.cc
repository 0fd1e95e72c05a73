#include <pippin/pippin.h>

#include "apps/bench/server_clock.h"
#include "apps/bench/suite.h"
#include "base/fail.h"
#include "runtime/core.h"

namespace pippin::bench {
namespace {

using namespace std::chrono_literals;

struct EchoArguments : CommonArguments {
  std::vector<std::uint64_t> connections{1, 1000};
  std::uint64_t size = 64;
  std::string io = "auto";
  std::string server;
  std::uint64_t server_pid = 0;
};

struct EchoServer {
  net::Address address;
  ServerClock clock;
};

void echo_until_closed(net::Stream& stream) {
  std::array<char, 16 * kKiB> buffer;
  try {
    while (const std::size_t size = stream.read_some(buffer)) stream.write({buffer.data(), size});
  } catch (const Error&) {
    // The client sees the same failure and reports it.
  }
}

/// Call on the server's core.
EchoServer start_echo_server() {
  auto listener = net::Listener::bind("0");
  EchoServer server{listener.address(), ServerClock::of_this_thread()};
  spawn([listener = std::move(listener)]() mutable {
    for (;;) spawn([stream = listener.accept()]() mutable { echo_until_closed(stream); });
  });
  return server;
}

EchoServer find_echo_server(const EchoArguments& arguments) {
  if (arguments.server.empty()) return on_core(1, start_echo_server);
  return {net::Stream::connect(arguments.server).peer_address(),
          ServerClock::of_process(arguments.server_pid)};
}

void exchange_echoes(Stopwatch& stopwatch, net::Stream& stream, std::uint64_t size) {
  std::string sent(size, 'e');
  std::string received(size, '\0');
  stopwatch.repeat([&] {
    ++sent.front();
    stream.write(sent);
    if (stream.read(received) && received == sent) return;
    fail(Errc::kCorrupt, "the server closed a connection, or did not echo what it was sent");
  });
}

void measure_echo(Sheet& sheet, const EchoArguments& arguments, const EchoServer& server,
                  std::uint64_t count) {
  std::vector<net::Stream> streams;
  while (streams.size() < count) streams.push_back(net::Stream::connect(server.address, 10s));

  Stopwatch stopwatch{arguments.window};
  FiberGroup clients{OnFailure::kCancelOthers};
  for (net::Stream& stream : streams) {
    clients.spawn([&] { exchange_echoes(stopwatch, stream, arguments.size); });
  }
  sleep_until(stopwatch.begin());
  const std::optional<double> before = server.clock.seconds();
  sleep_until(stopwatch.end());
  const std::optional<double> after = server.clock.seconds();
  if (!clients.wait_for(10s)) fail(Errc::kTimedOut, "the server has not answered for 10 seconds");
  clients.join();

  Json extras = Json::object();
  if (before && after) {
    const auto echoes = static_cast<double>(stopwatch.result().operations);
    extras = {{"server_cpu_share", (*after - *before) / seconds_in(arguments.window)},
              {"ops_per_server_second", echoes / (*after - *before)}};
  }
  sheet.add({{"connections", count}, {"size", arguments.size}}, stopwatch.result(), extras);
}

void run_echo_suite(const EchoArguments& arguments) {
  const Io io = arguments.io == "epoll"  ? Io::kEpoll
                : arguments.io == "auto" ? Io::kAuto
                                         : Io::kUring;
  // The clients take the second CPU, and leave the first to the server.
  const Options options{.cores = arguments.server.empty() ? 2U : 1U,
                        .first_cpu = 1,
                        .stop_on_signal = true,
                        .io = io};
  Sheet sheet{"echo"};
  sheet.fill_and_print(arguments.json, [&] {
    run(options, [&] {
      sheet.facts()["io"] = runtime::Core::here().reactor().name();
      const EchoServer server = find_echo_server(arguments);
      for (const std::uint64_t count : arguments.connections) {
        measure_echo(sheet, arguments, server, count);
      }
    });
  });
}

}  // namespace

void add_echo_suite(CLI::App& suites) {
  static constexpr std::array<std::string_view, 3> kBackends{"auto", "io_uring", "epoll"};
  const auto arguments = std::make_shared<EchoArguments>();
  arguments->window = 1s;
  CLI::App& command = *suites.add_subcommand("echo", "TCP round trips, and their cost to a server");
  arguments->add_flags(command);
  add_number_list(command, "--connections", "How many, each with one message in flight (1,1000)",
                  arguments->connections, {1, 1'000'000});
  const auto set_size = [arguments](const std::string& text) {
    arguments->size = parse_size(text);
    if (arguments->size != 0 && arguments->size <= 64 * kKiB) return;
    fail(Errc::kInvalidArgument, "--size: {} is not from 1 byte to 64 KiB", quote(text));
  };
  command.add_option_function<std::string>("--size", set_size, "Of a message (64)")
      ->type_name("SIZE");
  const auto set_io = [=](const std::string& text) {
    arguments->io = choose("--io", text, kBackends);
  };
  command.add_option_function<std::string>("--io", set_io, "auto, io_uring or epoll")
      ->type_name("NAME");
  CLI::Option* const connect =
      command.add_option("--connect", arguments->server, "Another echo server than its own")
          ->type_name("ADDR");
  apps::add_number_flag(command, "--server-pid", "That server's process, to measure its CPU time",
                        {1, INT32_MAX}, [=](std::uint64_t pid) { arguments->server_pid = pid; })
      ->needs(connect);
  command.callback([arguments] { run_echo_suite(*arguments); });
}

}  // namespace pippin::bench
