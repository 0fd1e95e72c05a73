// The parts of a memory node and its protocol that need no fabric.

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "net/handshake.h"
#include "rdma/fabric.h"
#include "rdma/node/node_state.h"
#include "rdma/open/fabrics.h"
#include "tests/support/expect_error.h"

namespace pippin::rdma {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using enum NodeRequest::Kind;

struct NoRegion : NodeState::Host {
  void zero(Extent extent) override { zeroed += extent.size; }
  std::uint64_t zeroed = 0;
};

TEST(NodeStates, MakeAnAreaOfAPartOfTheHeapOnlyAndZeroIt) {
  NoRegion host;
  NodeState node_state{host, 1, kMiB, 4};
  const Extent heap = node_state.answer({}, {.kind = kAllocate, .size = kMiB, .spare = 64}).extent;
  EXPECT_EQ(heap.size, kMiB - kReservedBytes - 64);
  const auto open = [&](std::uint64_t offset) {
    return node_state.answer({},
                             {.kind = kOpenArea, .size = 128, .offset = offset, .name = Name{"a"}});
  };
  EXPECT_EQ(open(0).found + open(64).found + open(kMiB - 128).found, 0U);
  EXPECT_EQ(open(kMiB / 2).extent.start.offset, kMiB / 2);
  EXPECT_EQ(host.zeroed, 128U);
  EXPECT_EQ(node_state.answer({}, {.kind = kNextArea}).process.view(), "a");
}

TEST(NodeStates, BeginTheirTokensAboveThoseOfARunWhoseClockWasAhead) {
  NoRegion host;
  NodeState node_state{host, 1, kMiB, 4};
  const std::uint64_t ahead = node_state.first_token() + 7'200'000'000'000;
  node_state.follow_run(ahead, /*has_crashed=*/false);
  EXPECT_EQ(node_state.join({}).first_token, ahead + (std::uint64_t{1} << 48));
}

TEST(NodeStates, HandOutEachByteOnceAndThenWhatIsLeft) {
  NoRegion host;
  NodeState node_state{host, 1, kMiB, 4};
  const ClientId client = node_state.join({Name{"a"}}).client;
  Random random{1};
  std::uint64_t end = kReservedBytes;
  for (;;) {
    const NodeReply reply =
        node_state.answer(client, {.kind = kAllocate, .size = 1 + random.below(9'000), .least = 1});
    if (reply.found == 0) break;
    ASSERT_EQ(reply.extent.start.offset, round_up(end, kCacheLine));
    end = reply.extent.start.offset + reply.extent.size;
  }
  EXPECT_EQ(round_up(end, kCacheLine), kMiB);
}

TEST(NodeStates, GiveEveryoneTheAreaThatWasFirstAskedFor) {
  NoRegion host;
  NodeState node_state{host, 1, kMiB, 4};
  const auto open = [&](std::string_view name, std::uint64_t size) {
    return node_state.answer({}, {.kind = kOpenArea, .size = size, .name = Name{name}});
  };
  const Extent first = open("a", 100).extent;
  EXPECT_EQ(open("a", 5'000).extent.start, first.start);
  EXPECT_EQ(open("a", 5'000).extent.size, 100U);
  EXPECT_NE(open("b", 100).extent.start, first.start);
  EXPECT_EQ(open("c", UINT64_MAX).found, 0U);
}

TEST(NodeStates, TellTheHoldersOfAnIndexApartAndNameTheirLimit) {
  NoRegion host;
  NodeState node_state{host, 1, kMiB, 1};
  const ClientId former = node_state.join({Name{"former"}}).client;
  EXPECT_THAT([&] { node_state.join({}); }, FailsWith(Errc::kUnavailable, "limit of 1 clients"));
  node_state.leave(former);
  const ClientId next = node_state.join({Name{"next"}}).client;
  EXPECT_EQ(next.index, former.index);
  EXPECT_EQ(node_state.answer(next, {.kind = kFindClient, .client = former}).found, 0U);
  EXPECT_EQ(node_state.answer(next, {.kind = kFindClient, .client = next}).process.view(), "next");
}

/// Runs both ends of a TCP connection on loopback.
void converse(FunctionRef<void(net::Channel&)> node, FunctionRef<void(net::Channel&)> client) {
  run({.cores = 1}, [&] {
    net::Socket listener = net::Socket::bind(net::Address::resolve("0").front(), SOCK_STREAM);
    FiberGroup ends;
    ends.spawn([&] {
      net::Channel channel{listener.accept(sched::kNever), 10s};
      try {
        node(channel);
      } catch (const Error& error) {
        channel.refuse(error);
      }
    });
    net::Channel channel{net::Socket::connect({{listener.local_address()}}, Clock::now() + 10s),
                         10s};
    client(channel);
  });
}

TEST(Handshake, AdmitsOnlyAClientWithTheSameSecret) {
  const auto admitted_with = [](const std::string& secret) {
    bool admitted = false;
    converse(
        [&](net::Channel& channel) {
          admitted = !net::greet_client(channel, "right").name.view().empty();
        },
        [&](net::Channel& channel) { net::greet_node(channel, secret); });
    return admitted;
  };
  EXPECT_TRUE(admitted_with("right"));
  for (const char* const secret : {"wrong", "", "right "}) {
    EXPECT_THAT([&] { admitted_with(secret); }, FailsWith(Errc::kDenied, "--secret-file"));
  }
}

TEST(Handshake, ANodeCannotPassByEchoingTheClientsProof) {
  using Words = std::array<std::uint64_t, 4>;
  const auto impostor = [](net::Channel& channel) {
    channel.send(Words{});
    const auto hello = channel.receive<std::array<std::uint64_t, 17>>();
    channel.send(Words{hello[4], hello[5], hello[6], hello[7]});
  };
  EXPECT_THAT(
      [&] { converse(impostor, [](net::Channel& channel) { net::greet_node(channel, "right"); }); },
      FailsWith(Errc::kDenied, "secrets differ"));
}

TEST(Handshake, AnotherVersionOrProtocolIsNamed) {
  const auto meet = [](std::string_view greeting) {
    const Bytes bytes = std::as_bytes(std::span{greeting});
    converse([&](net::Channel& channel) { channel.stream().send(bytes, channel.deadline()); },
             [](net::Channel& channel) { net::greet_node(channel, ""); });
  };
  using namespace std::string_view_literals;
  EXPECT_THAT([&] { meet("PIPN\x07\0\0\0\x20\0\0\0"sv); },
              FailsWith(Errc::kIncompatible, "version 7"));
  EXPECT_THAT([&] { meet("PIPN\x02\0\0\0\0\0\0\x7f"sv); },
              FailsWith(Errc::kIncompatible, "were due"));
  EXPECT_THAT([&] { meet("SSH-2.0-OpenSSH\r\n"); }, FailsWith(Errc::kIncompatible, "protocol"));
}

TEST(Listening, BeyondLoopbackNeedsASecret) {
  ::unsetenv("PIPPIN_SECRET");  // NOLINT(concurrency-mt-unsafe)
  run({.cores = 1}, [] {
    const net::Address everywhere = net::resolve(HostPort::parse("0.0.0.0:0")).front();
    EXPECT_THAT([&] { listen_for_clients(everywhere, {}); },
                FailsWith(Errc::kInvalidArgument, "needs a cluster secret"));
  });
}

TEST(Addresses, AreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_fabric_url("  VERBS://Host-a:7/ \r\n").to_string(), "verbs://Host-a:7");
  EXPECT_EQ(HostPort::parse(" 9100 ").to_string(), "127.0.0.1:9100");
  EXPECT_EQ(HostPort::parse(":9100").to_string(), "127.0.0.1:9100");
  EXPECT_EQ(HostPort::parse("[fe80::1%eth0]:1").host, "fe80::1%eth0");
  for (const char* const text : {"", "host", "host:", "::1:80", "a,b:1", "host:-1", "h:65536"}) {
    EXPECT_THAT([&] { HostPort::parse(text); }, FailsWith(Errc::kInvalidArgument, "HOST:PORT"));
  }
}

TEST(Addresses, AnyTextIsRefusedOrReadsBackTheSame) {
  constexpr std::array kPieces{"[", "]", ":", "::", "1", "80", "a", ".", " ", "%", "/", "\n", "-"};
  Random random{1};
  int accepted = 0;
  for (int i = 0; i < 20'000; ++i) {
    std::string text;
    while (random.below(6) != 0) text += kPieces.at(random.below(kPieces.size()));
    std::optional<HostPort> address;
    try {
      address = HostPort::parse(text);
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), Errc::kInvalidArgument);
      continue;
    }
    ++accepted;
    const HostPort again =
        HostPort::parse(parse_fabric_url("verbs://" + address->to_string()).place);
    ASSERT_EQ(again.host, address->host) << text;
    ASSERT_EQ(again.port, address->port) << text;
  }
  EXPECT_GT(accepted, 500);
}

}  // namespace
}  // namespace pippin::rdma
