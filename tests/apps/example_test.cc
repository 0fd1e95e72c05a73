#include <csignal>
#include <filesystem>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "tests/support/memory_node.h"
#include "tests/support/process.h"
#include "tests/support/usage.h"

namespace pippin {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

std::string example(const std::string& name) { return test::build_path("apps/examples/" + name); }

std::string output_of(const std::vector<std::string>& command) {
  const test::Outcome outcome = test::Process{command}.wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome.out;
}

TEST(Example, CountsEveryVisit) { EXPECT_EQ(output_of({example("visits")}), "10000\n"); }

TEST(Example, PopsEveryValueOnce) { EXPECT_EQ(output_of({example("remote_stack")}), "10100\n"); }

TEST(Example, FansOutAndLeavesTheSlowBehind) {
  EXPECT_EQ(output_of({example("fan_out")}), "ash: 31\nbeech: 27\nelm: 29\n2 did not answer\n");
}

TEST(Example, EchoesAndStopsCleanlyWithAClientConnected) {
  test::Process server{{example("echo"), "0"}};
  const std::string address = server.await_line("listening on ");
  EXPECT_THAT(output_of(test::pippin_command({"bench", "echo", "--connect", address, "--size", "5k",
                                              "--connections", "50", "--window", "100ms"})),
              HasSubstr("5120"));
  run({.cores = 1}, [&] {
    const net::Stream idle = net::Stream::connect(address);
    server.signal(SIGTERM);
    EXPECT_EQ(run_blocking([&] { return server.wait().status; }), 0);
  });
}

TEST(Example, ElectsAnotherLeaderWhenOneIsKilled) {
  const test::MemoryNode node;
  test::Process first{{example("leader"), node.url()}};
  const auto first_token = std::stoull(first.await_line("leading with token "));
  test::Process second{{example("leader"), node.url()}};
  first.signal(SIGKILL);
  EXPECT_GT(std::stoull(second.await_line("leading with token ")), first_token);
}

TEST(Example, KeepsAGuestbook) {
  test::Process server{{example("guestbook"), "serve", "tcp://127.0.0.1:0"}};
  const std::string url = server.await_line("listening on ");
  for (const char* name : {"oak", "elm", "oak"}) {
    output_of({example("guestbook"), "sign", url, name, "lovely"});
  }
  EXPECT_EQ(output_of({example("guestbook"), "read", url}),
            "elm (visit 1): lovely\noak (visit 2): lovely\n");
  EXPECT_EQ(test::Process({example("guestbook"), "sign", url, "", ""}).wait().err,
            "say who you are\n");
  server.signal(SIGTERM);
  EXPECT_EQ(server.wait().status, 0);
}

TEST(Example, TheBenchmarksOfMessagesAndCallsRun) {
  EXPECT_THAT(output_of(test::pippin_command({"bench", "serialize", "--window", "1ms"})),
              HasSubstr("pairs"));
  for (const char* url : {"tcp://0", "sim://x"}) {
    EXPECT_THAT(output_of(test::pippin_command({"bench", "rpc", "--url", url, "--window", "5ms"})),
                HasSubstr("frames_per_doorbell"));
  }
}

class SessionExample : public testing::Test {
 protected:
  void SetUp() override {
    if (test::kSanitized) GTEST_SKIP() << "Boost.Beast is not built under a sanitizer";
    server_.emplace(std::vector<std::string>{example("sessions_server"), "0", "shm://", "0"});
    metrics_ = server_->await_line("metrics are at ");
    address_ = server_->await_line("listening on ");
  }

  /// The body, then a space and the status.
  static std::string curl(const std::string& method, const std::string& url,
                          const std::string& body = "") {
    return output_of({"curl", "--silent", "--noproxy", "*", "--max-time", "30", "-X", method, "-d",
                      body, "-w", " %{http_code}", url});
  }

  std::optional<test::Process> server_;
  std::string metrics_;
  std::string address_;
};

TEST_F(SessionExample, KeepsSessionsAndCountsThem) {
  const std::string sessions = "http://" + address_ + "/sessions";
  const std::string created = curl("POST", sessions, "cart=1");
  ASSERT_THAT(created, testing::MatchesRegex("[0-9a-f]{32} 201"));
  const std::string session = sessions + "/" + created.substr(0, 32);
  EXPECT_EQ(curl("GET", session), "cart=1 200");
  EXPECT_EQ(curl("PUT", session, "cart=2"), " 204");
  EXPECT_EQ(curl("PUT", session, std::string(9'000, 'x')), " 413");
  EXPECT_EQ(curl("GET", session), "cart=2 200");
  EXPECT_EQ(curl("DELETE", session), " 204");
  EXPECT_EQ(curl("GET", session), " 404");
  EXPECT_THAT(
      output_of({"curl", "--silent", "--noproxy", "*", metrics_}),
      testing::ContainsRegex("sessions_requests_total.core=\"[0-9]+\",fate=\"served\". [1-6]"));
  server_->signal(SIGINT);
  EXPECT_EQ(server_->wait().status, 0);
}

TEST_F(SessionExample, AnswersEveryRequestOfAFloodAndShedsSome) {
  constexpr int kConnections = 200;
  constexpr int kRequests = 600;
  std::string flood;
  for (int i = 0; i < kRequests; ++i) flood += "GET /sessions/x HTTP/1.1\r\n\r\n";
  std::map<std::string, int> statuses;
  run({.cores = 1}, [&] {
    FiberGroup clients;
    for (int i = 0; i < kConnections; ++i) {
      clients.spawn([&] {
        net::Stream stream = net::Stream::connect(address_);
        stream.write(flood);
        stream.shut_down_writing();
        std::string all;
        std::array<char, 8192> piece;
        while (const std::size_t size = stream.read_some(piece, 100s))
          all.append(piece.data(), size);
        for (std::size_t at = 0; (at = all.find("HTTP/1.1 ", at)) != std::string::npos; ++at) {
          ++statuses[all.substr(at + 9, 3)];
        }
      });
    }
  });
  EXPECT_EQ(statuses["404"] + statuses["503"], kConnections * kRequests);
  EXPECT_GT(statuses["404"], 0);
  EXPECT_GT(statuses["503"], 0);
}

/// A block of code after `<!-- PATH -->` is a quotation from that file.
TEST(Manual, QuotesTheExamplesAsTheyAre) {
  std::vector<std::string> pages{test::source_path("README.md")};
  for (const auto& page : std::filesystem::directory_iterator{test::source_path("docs")}) {
    pages.push_back(page.path());
  }
  constexpr std::string_view kOpening = " -->\n```cpp\n";
  int quotations = 0;
  for (const std::string& page : pages) {
    const std::string text = test::contents_of(page);
    for (std::size_t at = 0; (at = text.find(kOpening, at)) != std::string::npos; ++quotations) {
      const std::size_t name = text.rfind("<!-- ", at) + 5;
      const std::string source = test::contents_of(test::source_path(text.substr(name, at - name)));
      at += kOpening.size();
      EXPECT_THAT(source, HasSubstr(text.substr(at, text.find("```", at) - at))) << page;
    }
  }
  EXPECT_GE(quotations, 8);
}

}  // namespace
}  // namespace pippin
