// `pippin memnode` as its operator and its clients meet it.

#include <csignal>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "net/channel.h"
#include "rdma/open/fabrics.h"
#include "tests/support/connect.h"
#include "tests/support/expect_error.h"
#include "tests/support/memory_node.h"

namespace pippin::rdma {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using testing::HasSubstr;

void join_once(const std::string& url, const Options& options = {}) {
  run({.cores = 1}, [&] { test::connect(url, options); });
}

TEST(MemnodeOnFabric, StopsCleanlyOnASignalAndFreesItsAddress) {
  for (const int signal : {SIGINT, SIGTERM}) {
    test::MemoryNode node;
    join_once(node.url());
    node.process().signal(signal);
    EXPECT_EQ(node.process().wait().status, 0);
    EXPECT_THAT([&] { join_once(node.url()); },
                FailsWith(Errc::kUnavailable, "pippin memnode --listen " + node.url()));

    const test::MemoryNode next{"1MiB", {"--listen", node.url()}};
    join_once(node.url());
  }
}

TEST(MemnodeOnFabric, NamesAnAddressThatIsInUse) {
  const test::MemoryNode node;
  const test::Outcome second = test::run_pippin({"memnode", "--listen", node.url(), "--memory=1M"});
  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.err, testing::AllOf(HasSubstr(node.url()), HasSubstr("in use")));
}

TEST(MemnodeOnFabric, ThatIsSuspendedMakesAClientTimeOut) {
  test::MemoryNode node;
  node.process().signal(SIGSTOP);
  EXPECT_THAT([&] { join_once(node.url(), {.timeout = 200ms}); },
              FailsWith(Errc::kTimedOut, node.url()));
  node.process().signal(SIGCONT);
  join_once(node.url());
}

TEST(MemnodeOnFabric, ListsAClientUntilItLeaves) {
  const test::MemoryNode node;
  run({.cores = 1}, [&] {
    Connection& observer = test::connect(node.url());
    Connection& other = test::connect(node.url());
    const NodeRequest find{.kind = NodeRequest::Kind::kFindClient,
                           .client = other.membership().client};
    EXPECT_THAT(observer.ask(find).process.view(), HasSubstr(std::to_string(::getpid())));
    runtime::Core::here().stop(other);
    for (int i = 0; i < 1'000 && observer.ask(find).found != 0; ++i) sleep_for(10ms);
    EXPECT_EQ(observer.ask(find).found, 0U);
  });
}

TEST(Memnode, RefusesBadInputByName) {
  const std::vector<std::array<std::string, 3>> cases{
      {"shm://a", "15TiB", "does not fit"},
      {"shm://a", "17TiB", "to 16 TiB"},
      {"shm://a", "4KiB", "from 1 MiB"},
      {"shm://a", "lots", "--memory"},
      {"shm://", "1M", "shm://NAME"},
      {"shm://a/../b", "1M", "shm://NAME"},
      {"ftp://a", "1M", "not the URL of a fabric"},
      {"verbs://127.0.0.1:99999", "1M", "up to 65535"},
  };
  for (const auto& [url, memory, complaint] : cases) {
    const test::Outcome outcome =
        test::run_pippin({"memnode", "--listen", url, "--memory", memory});
    EXPECT_EQ(outcome.status, 2) << url << ' ' << memory;
    EXPECT_THAT(outcome.err, HasSubstr(complaint));
  }
}

TEST(Memnode, OutlivesClientsThatSendNonsense) {
  test::MemoryNode node{"1MiB", {"--listen", "shm://nonsense-" + std::to_string(::getpid())}};
  const net::Address address = net::abstract_address(
      fmt::format("pippin/{}/{}", ::geteuid(), parse_fabric_url(node.url()).place));
  run({.cores = 1}, [&] {
    runtime::Core& core = runtime::Core::here();
    Random random{1};
    for (int i = 0; i < 200; ++i) {
      net::ControlStream stream{net::Socket::connect({&address, 1}, core.now() + 10s)};
      std::string junk = std::string{"PIPN\1\0\0\0\x80\0\0\0", 12}.substr(0, random.below(13));
      while (random.below(100) != 0) junk += static_cast<char>(random.next());
      stream.send(std::as_bytes(std::span{junk}), core.now() + 10s);
    }
    EXPECT_EQ(read_word(test::connect(node.url()), {kReservedBytes}), 0U);
  });
}

}  // namespace
}  // namespace pippin::rdma
