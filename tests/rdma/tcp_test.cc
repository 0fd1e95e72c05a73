// What only the tcp fabric has. The conformance tests run on it too.

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "rdma/node/remote_node.h"
#include "rdma/open/fabrics.h"
#include "rdma/tcp/session.h"
#include "tests/support/connect.h"
#include "tests/support/expect_error.h"
#include "tests/support/process.h"
#include "tests/support/temporary_folder.h"

namespace pippin::rdma::tcp {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

class TcpNode {
 public:
  explicit TcpNode(std::vector<std::string> flags = {}, const std::string& beside = "")
      : process_{command(std::move(flags), beside), {"PIPPIN_SECRET=right"}},
        url_{"tcp://" + process_.await_line("at tcp://")} {}

  const std::string& url() const { return url_; }

  net::Channel dial() const {
    return dial_node(url_, net::resolve(parse_fabric_url(url_).host_and_port()), {});
  }

 private:
  static std::vector<std::string> command(std::vector<std::string> flags,
                                          const std::string& beside) {
    flags.insert(flags.begin(),
                 {"memnode", "--memory", "16MiB", "--listen", beside + "tcp://127.0.0.1:0"});
    return test::pippin_command(flags);
  }

  test::Process process_;
  std::string url_;
};

/// All that the node sends until it hangs up.
std::string last_words(net::Pipe& pipe) {
  std::string words;
  try {
    for (std::array<std::byte, 512> some{};;)
      words += as_text(std::span{some}.first(pipe.receive_some(some, Clock::now() + 60s)));
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Errc::kConnectionLost) << error.what();
  }
  return words;
}

TEST(TcpFabric, RefusesARequestOutsideTheRegionAndServesOthers) {
  constexpr auto kRead = static_cast<std::uint32_t>(Opcode::kRead);
  constexpr auto kAdd = static_cast<std::uint32_t>(Opcode::kFetchAndAdd);
  const TcpNode node;
  const Options options{.secret = "right"};
  run({.cores = 1}, [&] {
    for (const Request request :
         {Request{kRead, 9, 16 * kMiB - 8}, Request{kRead, 16, UINT64_MAX - 8},
          Request{kRead, UINT32_MAX, 0}, Request{kAdd, 8, 4}, Request{99, 0, 0}}) {
      net::Channel channel = node.dial();
      join_node(channel, node.url(), options, [](net::Channel&, const Membership&) {});
      const auto pipe = open_pipe(channel, net::Pipe::Side::kClient, options);
      pipe->send_all(bytes_of(request), Clock::now() + 60s);
      if (request.kind == kAdd) pipe->send_all(bytes_of(request.target), Clock::now() + 60s);
      EXPECT_THAT(last_words(*pipe).substr(sizeof(Frame)),
                  testing::ContainsRegex("outside|too long|no kind of request"))
          << request.kind;
    }
    EXPECT_EQ(read_word(test::connect(node.url(), options), {16 * kMiB - 8}), 0U);
  });
}

TEST(TcpFabric, MakesOfAnyOrderAVerbInsideTheRegionOrNone) {
  constexpr std::uint64_t kSize = 4'096;
  const std::array<std::byte, 32> body{};
  Random random{1};
  const auto near_an_edge = [&] {
    return std::array{0UL, kSize, 1UL << 32}[random.below(3)] + random.below(33) - 16;
  };
  int made = 0;
  for (int i = 0; i < 5'000; ++i) {
    const Request request{static_cast<std::uint32_t>(random.below(7)),
                          static_cast<std::uint32_t>(near_an_edge()), near_an_edge()};
    try {
      const Verb verb = verb_of(request, body.data(), nullptr, kSize);
      EXPECT_TRUE(verb.remote.offset <= kSize && verb.remote.offset + verb.length <= kSize);
      ++made;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), Errc::kInvalidArgument);
    }
  }
  EXPECT_GT(made, 100);
}

TEST(TcpFabric, ExecutesNothingBeforeTheSecretIsProved) {
  const TcpNode node;
  run({.cores = 1}, [&] {
    EXPECT_THAT([&] { test::connect(node.url(), {.secret = "wrong"}); },
                FailsWith(Errc::kDenied, "secret"));
    net::Channel channel = node.dial();
    const std::array<std::uint64_t, 3> write{static_cast<std::uint64_t>(Opcode::kWrite) | 8UL << 32,
                                             kMiB, 7};
    channel.stream().send(bytes_of(write), channel.deadline());
    EXPECT_EQ(read_word(test::connect(node.url(), {.secret = "right"}), {kMiB}), 0U);
  });
}

TEST(TcpFabric, CarriesLongValuesUnderTlsIfBothSidesAskForIt) {
  const TcpNode node{{"--tls"}};
  run({.cores = 1}, [&] {
    EXPECT_THAT([&] { test::connect(node.url(), {.secret = "right"}); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("--tls")));
    const auto store = kv::Store::open(node.url(), {.fabric = {.secret = "right", .tls = true}});
    const std::string value(3 * kMiB + 1, 'v');
    store.put("key", value);
    EXPECT_TRUE(store.get("key") == value);
  });
}

TEST(TcpFabric, SharesAStoreAndItsQueuesWithClientsOnShm) {
  const std::string shm = "shm://test-" + std::to_string(entropy());
  const TcpNode node{{}, shm + ','};
  run({.cores = 2}, [&] {
    const kv::Options options{.sync = "mcs", .queue_timeout = 60s, .fabric = {.secret = "right"}};
    const std::array stores{kv::Store::open(shm, options), kv::Store::open(node.url(), options)};
    on_each_core([&] {
      for (int i = 0; i < 500; ++i) stores[this_core()].add("sum", 1);
    });
    EXPECT_EQ(stores[0].get("sum"), "1000");
  });
}

}  // namespace
}  // namespace pippin::rdma::tcp
