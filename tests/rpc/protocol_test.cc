#include "rpc/frame.h"
#include "rpc/transport.h"
#include "tests/rpc/service.h"
#include "tests/support/memory_node.h"
#include "tests/support/usage.h"

namespace pippin::rpc::trial {
namespace {

/// A client that writes its own frames.
class RawClient {
 public:
  explicit RawClient(const std::string& url) {
    const Endpoint endpoint{url, {}};
    link_ = endpoint.transport->dial(CoreContext::here(), endpoint);
  }

  void send(const Header& header, Bytes message = {}) {
    for (Bytes rest : {bytes_of(header), message}) {
      while (!rest.empty()) rest = rest.subspan(link_->send({&rest, 1}));
    }
  }

  /// Reads until the server has said `text`, or has hung up.
  bool hears(std::string_view text) try {
    for (std::string all; all.find(text) == std::string::npos;) all += as_text(link_->receive());
    return true;
  } catch (const Error&) {
    return false;
  }

  bool is_dropped() {
    using namespace std::chrono_literals;
    return with_timeout(10s, [&] { hears("what it never says"); });
  }

 private:
  std::unique_ptr<Link> link_;
};

class RpcProtocol : public testing::Test {
 protected:
  void with_server(FunctionRef<void(const std::string&)> fn, const ServerOptions& options = {}) {
    run({.cores = 1}, [&] {
      const Server server = Server::listen("tcp://127.0.0.1:0", service_.handlers(), options);
      const auto bystander = Client::connect(server.url(), {.fabric = options.fabric});
      fn(server.url());
      EXPECT_EQ(bystander.call(kEcho, {.text = "still"})->text, "still");
      EXPECT_EQ(CoreContext::here().counters().reconnections, 0U);
    });
  }

  static constexpr Header kHanging{.kind = Kind::kRequest, .method = 1, .timeout_ms = 100'000};

  static Header large(std::uint16_t call, std::size_t size) {
    return {.kind = Kind::kRequest, .call = call, .size = static_cast<std::uint32_t>(size)};
  }

  trial::Service service_;
};

TEST_F(RpcProtocol, ABreachEndsThatConnectionAlone) {
  const std::vector<std::vector<Header>> breaches{
      {{.kind = Kind{99}}},
      {{.kind = Kind::kResponse}},
      {{.kind = Kind::kRequest, .method = 2}},
      {{.kind = Kind::kRequest, .call = 1'024}},
      {{.kind = Kind::kCancel}},
      {{.kind = Kind::kSlice, .size = 1}},
      {kHanging, kHanging},
      {large(0, kMaxMessageSize + 1)},
      {large(0, kMiB), large(0, kMiB)},
      {large(0, 100'000), {.kind = Kind::kSlice, .size = 100'001}},
      {large(0, kMaxMessageSize), large(1, kMaxMessageSize), large(2, kMiB)},
  };
  with_server([&](const std::string& url) {
    for (const std::vector<Header>& frames : breaches) {
      RawClient client{url};
      for (const Header& header : frames) client.send(header);
      EXPECT_TRUE(client.is_dropped()) << &frames - breaches.data();
    }
  });
}

TEST_F(RpcProtocol, ADamagedRequestFailsThatCallAlone) {
  with_server([&](const std::string& url) {
    RawClient client{url};
    const std::vector<std::byte> message = encode(Echo{.text = "whole"});
    const auto size = static_cast<std::uint32_t>(message.size());
    client.send({Kind::kRequest, 0, 0, size - 1, 0, 100'000}, Bytes{message}.first(size - 1));
    EXPECT_TRUE(client.hears("ends too soon"));
    client.send({Kind::kRequest, 0, 0, size, 0, 100'000}, message);
    EXPECT_TRUE(client.hears("whole"));
  });
}

TEST_F(RpcProtocol, AMessageThatIsOnlyAnnouncedCostsNoMemory) {
  if (test::kSanitized) GTEST_SKIP() << "a sanitizer has memory of its own for each mapping";
  with_server([&](const std::string& url) {
    RawClient client{url};
    const std::uint64_t before = test::thread_status("VmRSS:");
    client.send(large(1, kMaxMessageSize));
    client.send(kHanging);
    ASSERT_TRUE(eventually([&] { return service_.running == 1; }));
    EXPECT_LT(test::thread_status("VmRSS:"), before + 2'000);
  });
}

TEST_F(RpcProtocol, AClientThatNeverReadsIsDropped) {
  with_server(
      [&](const std::string& url) {
        RawClient client{url};
        const std::vector<std::byte> message = encode(Echo{.text = noise(1'000)});
        const auto size = static_cast<std::uint32_t>(message.size());
        const auto flood = [&] {
          for (int i = 0; i < 100'000; ++i) {
            client.send({Kind::kRequest, 0, 0, size, 0, 100'000}, message);
            for (int spin = 0; spin < 1'000 && service_.calls <= i; ++spin) yield();
          }
        };
        EXPECT_THAT(flood, test::FailsWith(Errc::kConnectionLost, ""));
        EXPECT_GT(service_.calls, 100);
      },
      {.max_calls = 8});
}

TEST_F(RpcProtocol, TheSecretIsRequiredAndChecked) {
  with_server(
      [&](const std::string& url) {
        EXPECT_THAT([&] { Client::connect(url, {.fabric = {.secret = "guess"}}); },
                    test::FailsWith(Errc::kDenied, "secrets differ"));
        EXPECT_THAT([&] { Server::listen("tcp://0.0.0.0:0", {}); },
                    test::FailsWith(Errc::kInvalidArgument, "needs a cluster secret"));
      },
      {.fabric = {.secret = "sesame"}});
}

TEST_F(RpcProtocol, ConnectionsPastTheLimitAreToldSo) {
  with_server(
      [&](const std::string& url) {
        EXPECT_THAT([&] { Client::connect(url); },
                    test::FailsWith(Errc::kUnavailable, "max_connections"));
      },
      {.max_connections = 1});
}

TEST_F(RpcProtocol, MistakesAreNamed) {
  const auto refused = [](const char* text) {
    return test::FailsWith(Errc::kInvalidArgument, text);
  };
  EXPECT_THAT([] { Method<int>{"two words"}; }, refused("cannot name a method"));
  EXPECT_THAT([&] { service_.handlers().on(kHang, [](Nothing) {}); }, refused("already"));
  run({.cores = 1}, [&] {
    EXPECT_THAT([] { Client::connect("localhost:1"); }, refused("tcp://HOST:PORT"));
    EXPECT_THAT([] { Client::connect("shm://"); }, refused("shm://NAME"));
    EXPECT_THAT([] { Server::listen("tcp://0", {}, {.max_calls = 0}); }, refused("max_calls"));
    EXPECT_THAT([] { Client::connect("sim://x"); },
                test::FailsWith(Errc::kMisuse, "simulation_seed"));

    const auto silent = net::Listener::bind("0");
    const ClientOptions brief{.fabric = {.timeout = std::chrono::milliseconds{50}}};
    EXPECT_THAT([&] { Client::connect("tcp://" + silent.address().to_string(), brief); },
                testing::Throws<Error>());
  });
}

}  // namespace
}  // namespace pippin::rpc::trial
