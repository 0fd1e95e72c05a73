#include <pippin/net/udp.h>
#include <pippin/size.h>

#include "apps/bench/requests.h"
#include "apps/bench/server_clock.h"
#include "apps/bench/suite.h"
#include "apps/ycsb/workload/zipf.h"

namespace pippin::bench {
namespace {

struct ServeArguments : CommonArguments {
  std::string connect;
  std::string protocol = "resp";
  std::vector<std::string> works{"load", "get", "set"};
  std::uint64_t keys = 100'000;
  std::uint64_t value_size = 32;
  std::uint64_t connections = 50;
  std::uint64_t pipeline = 32;
  std::uint64_t server_pid = 0;
  Options runtime{.cores = 1, .first_cpu = 1, .stop_on_signal = true};
};

/// One workload, shared by all the clients of a cache server. Every reply is checked.
class CacheLoad {
 public:
  CacheLoad(const ServeArguments& arguments, std::string_view work)
      : arguments_{arguments},
        loads_{work == "load"},
        gets_{work == "get"},
        zipf_{work == "ycsb-b" ? std::optional<ycsb::Zipf>{std::in_place, arguments.keys, 0.99,
                                                           ycsb::Zipf::Form::kExact}
                               : std::nullopt},
        writer_{arguments.protocol == "resp" ? RequestWriter::Protocol::kResp
                                             : RequestWriter::Protocol::kMemcached,
                arguments.value_size} {}

  void measure(Sheet& sheet, std::string_view work) {
    const ServerClock clock = ServerClock::of_process(arguments_.server_pid);
    const net::Address server = net::Address::resolve(arguments_.connect).front();
    FiberGroup clients{OnFailure::kCancelOthers};
    for (std::uint64_t i = 0; i < arguments_.connections; ++i) {
      if (arguments_.protocol == "udp") {
        clients.spawn([&] { ask_in_datagrams(server); });
      } else {
        clients.spawn([&, own = net::Stream::connect(server)]() mutable { ask_in_stream(own); });
      }
    }
    if (!loads_) {
      (void)clients.wait_for(arguments_.window / 5);
      *result_ = {};
    }
    const Time begin = Clock::now();
    const std::optional<double> before = clock.seconds();
    (void)clients.wait_for(loads_ ? Deadline{} : Deadline{arguments_.window});
    const std::optional<double> after = clock.seconds();
    result_->seconds = seconds_in(Clock::now() - begin);
    const Measurement result = *result_;
    is_over_ = true;
    clients.join();

    Json extras = Json::object();
    if (arguments_.protocol == "udp") extras["lost"] = lost_;
    if (before && after)
      extras["ops_per_server_second"] = static_cast<double>(result.operations) / (*after - *before);
    sheet.add({{"work", work},
               {"connections", arguments_.connections},
               {"pipeline", arguments_.pipeline}},
              result, extras);
  }

 private:
  /// A datagram that has been sent.
  struct Question {
    serve::Buffer expected;
    std::optional<std::uint64_t> key;  ///< Empty once the reply has arrived.
  };

  /// Draws a Zipf rank and scatters it over the key space, as YCSB does.
  std::uint64_t draw_skewed() {
    constexpr std::uint64_t kPrime = 2'654'435'761;
    return zipf_->draw(zipf_random_) * kPrime % arguments_.keys;
  }

  /// Returns nothing when the work is done.
  std::optional<std::uint64_t> next_key() {
    if (is_over_) return std::nullopt;
    if (!loads_) return zipf_ ? draw_skewed() : random_.below(arguments_.keys);
    if (to_load_again_.empty())
      return loaded_ != arguments_.keys ? std::optional{loaded_++} : std::nullopt;
    const std::uint64_t key = to_load_again_.back();
    to_load_again_.pop_back();
    return key;
  }

  /// Writes the next request and its expected reply. Returns the key, or nothing when the work is
  /// done.
  std::optional<std::uint64_t> write_request(serve::Buffer& requests, serve::Buffer& replies) {
    const std::optional<std::uint64_t> key = next_key();
    if (!key) return key;
    gets_ || (zipf_ && random_.below(20) != 0) ? writer_.get(*key, requests, replies)
                                               : writer_.set(*key, requests, replies);
    return key;
  }

  static void check(std::string_view reply, std::string_view expected) {
    if (reply == expected) return;
    const auto at =
        static_cast<std::size_t>(std::ranges::mismatch(reply, expected).in1 - reply.begin());
    fail(Errc::kFailed, "the server answered {} where {} was due; has the work `load` been done?",
         quote(reply.substr(at)), quote(expected.substr(at)));
  }

  void ask_in_stream(net::Stream& stream) {
    serve::Buffer requests;
    serve::Buffer expected;
    std::string replies;
    for (;; requests.clear(), expected.clear()) {
      std::uint64_t count = 0;
      while (count < arguments_.pipeline && write_request(requests, expected)) ++count;
      if (count == 0) return;
      const Time began = Clock::now();
      stream.write(requests.text(), began + kPatience);
      replies.resize(expected.size());
      for (std::string_view due = expected.text(); !due.empty();) {
        const std::size_t size =
            stream.read_some(std::span{replies}.first(due.size()), began + kPatience);
        if (size == 0) fail(Errc::kConnectionLost, "the server has closed a connection");
        check({replies.data(), size}, due.substr(0, size));
        due.remove_prefix(size);
      }
      result_->operations += count;
      result_->record(Clock::now() - began);
    }
  }

  /// Sends each request in a datagram of its own. A reply repeats the request's frame header, whose
  /// number matches the two up.
  void ask_in_datagrams(const net::Address& server) {
    auto socket = net::UdpSocket::bind(server.is_loopback() ? "0" : "0.0.0.0:0");
    socket.connect(server);
    std::vector<net::Packet> packets(arguments_.pipeline);
    std::vector<Question> questions(arguments_.pipeline);
    serve::Buffer request;
    for (std::uint16_t first = 0;; first += static_cast<std::uint16_t>(packets.size())) {
      std::size_t count = 0;
      for (; count < packets.size(); ++count) {
        const std::array<std::uint16_t, 4> frame{static_cast<std::uint16_t>(first + count), 0,
                                                 0x100};
        Question& question = questions[count];
        for (serve::Buffer* const each : {&request, &question.expected}) {
          each->clear();
          each->append(as_text(bytes_of(frame)));
        }
        question.key = write_request(request, question.expected);
        if (!question.key) break;
        socket.prepare(packets[count], request.size());
        std::memcpy(packets[count].bytes().data(), request.text().data(), request.size());
      }
      if (count == 0) return;
      socket.send_packets(std::span{packets}.first(count));
      await_datagrams(socket, packets, std::span{questions}.first(count), first);
    }
  }

  void await_datagrams(net::UdpSocket& socket, std::span<net::Packet> packets,
                       std::span<Question> questions, std::uint16_t first) {
    const Time began = Clock::now();
    std::size_t due = questions.size();
    try {
      while (due != 0) {
        for (const net::Packet& packet : socket.receive_packets(packets, began + kLossAfter)) {
          if (packet.bytes().size() < sizeof first) continue;
          const std::uint16_t number = load<std::uint16_t>(packet.bytes().data()) - first;
          // Skip a late reply to a request that is no longer awaited.
          if (number >= questions.size() || !questions[number].key) continue;
          check(as_text(packet.bytes()), questions[number].expected.text());
          questions[number].key.reset();
          --due;
          last_heard_ = began;
        }
      }
    } catch (const Error& error) {
      if (error.code() != Errc::kTimedOut || began - last_heard_ > kPatience) throw;
    }
    for (const Question& question : questions) {
      if (loads_ && question.key) to_load_again_.push_back(*question.key);
    }
    lost_ += due;
    result_->operations += questions.size() - due;
    result_->record(Clock::now() - began);
  }

  static constexpr Duration kPatience = std::chrono::seconds{20};
  static constexpr Duration kLossAfter = std::chrono::milliseconds{500};

  const ServeArguments& arguments_;
  bool loads_;
  bool gets_;
  std::optional<ycsb::Zipf> zipf_;
  ycsb::Random zipf_random_{random_word()};
  RequestWriter writer_;
  Random random_{random_word()};
  std::uint64_t loaded_ = 0;
  std::vector<std::uint64_t> to_load_again_;
  std::uint64_t lost_ = 0;
  bool is_over_ = false;
  Time last_heard_ = Clock::now();
  std::unique_ptr<Measurement> result_ = std::make_unique<Measurement>();
};

}  // namespace

void add_serve_suite(CLI::App& suites) {
  static constexpr std::array<std::string_view, 3> kProtocols{"resp", "memcached", "udp"};
  static constexpr std::array<std::string_view, 4> kWorks{"load", "get", "set", "ycsb-b"};
  const auto arguments = std::make_shared<ServeArguments>();
  arguments->window = std::chrono::seconds{2};
  CLI::App& command = *suites.add_subcommand("serve", "A load for any Redis or memcached server");
  arguments->add_flags(command);
  command.add_option("--connect", arguments->connect, "The server. Its keys key:N are overwritten")
      ->type_name("ADDR")
      ->required();
  command.add_option("--protocol", arguments->protocol, "resp, memcached, or udp for memcached's")
      ->type_name("NAME");
  add_list(command, "--work", "Of load, get, set and ycsb-b (the first three)", arguments->works,
           [](std::string_view text) { return choose("--work", text, kWorks); });
  const auto add_count = [&](const char* flag, const char* help, apps::Range range,
                             std::uint64_t& count) {
    apps::add_number_flag(command, flag, help, range, [&count](std::uint64_t n) { count = n; });
  };
  add_count("--keys", "How many, drawn uniformly (100000)", {1, 1'000'000'000}, arguments->keys);
  apps::add_size_flag(command, "--value-size", arguments->value_size, "Of each value (32)",
                      {16, 1024});
  add_count("--connections", "Or UDP sockets (50)", {1, 100'000}, arguments->connections);
  add_count("--pipeline", "Requests that each sends at once (32)", {1, 1024}, arguments->pipeline);
  add_count("--server-pid", "Count the CPU time of this process", {1, INT32_MAX},
            arguments->server_pid);
  command.add_option("--udp", arguments->runtime.udp, "kernel, or dpdk://DEVICE?address=IP/PREFIX")
      ->type_name("KIND");
  command.callback([arguments] {
    arguments->protocol = choose("--protocol", arguments->protocol, kProtocols);
    Sheet sheet{"serve"};
    sheet.facts()["protocol"] = arguments->protocol;
    sheet.fill_and_print(arguments->json, [&] {
      run(arguments->runtime, [&] {
        for (const std::string& work : arguments->works)
          CacheLoad{*arguments, work}.measure(sheet, work);
      });
    });
  });
}

}  // namespace pippin::bench
