#include <pippin/pippin.h>

#include "base/bytes.h"
#include "net/dpdk/device.h"
#include "runtime/core.h"
#include "runtime/metrics.h"
#include "tests/support/expect_error.h"

namespace pippin::net {
namespace {

using namespace std::chrono_literals;

/// On `dpdk`, a ring hands every frame back to its sender, and the sockets talk by broadcast.
class UdpOn : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!is_kernel() && !dpdk::kIsBuiltIn) FAIL() << "install libdpdk-dev, and build again";
  }

  static bool is_kernel() { return GetParam() == "kernel"; }

  static void on_cores(unsigned cores, FunctionRef<void()> main) {
    run({.cores = cores,
         .udp = is_kernel() ? "kernel" : "dpdk://net_ring?address=192.0.2.2/24",
         .stall_threshold = 0s},
        main);
  }

  static UdpSocket bind(std::uint16_t port = 0, const ListenOptions& options = {}) {
    return UdpSocket::bind((is_kernel() ? "127.0.0.1:" : "192.0.2.2:") + std::to_string(port),
                           options);
  }

  static Address way_to(const UdpSocket& socket) {
    if (is_kernel()) return socket.address();
    return Address::resolve("192.0.2.255:" + std::to_string(socket.address().port())).front();
  }

  static double dropped(const std::string& reason) {
    const runtime::Metrics metrics = runtime::Core::here().collect_metrics();
    return metrics.families()
        .at("pippin_udp_dropped_total")
        .series.at({{"backend", GetParam()}, {"reason", reason}})
        .value;
  }
};

INSTANTIATE_TEST_SUITE_P(Each, UdpOn, testing::Values("kernel", "dpdk"),
                         [](const auto& each) { return each.param; });

TEST_P(UdpOn, ABatchKeepsItsSizesItsOrderAndItsSender) {
  on_cores(1, [] {
    UdpSocket one = bind();
    UdpSocket other = bind();
    EXPECT_EQ(one.backend(), GetParam());
    const std::vector<std::size_t> sizes{100, 100, 100, 40, 100, 0, 0, 1'472, 1'473, 65'507, 1};
    for (int round = 0; round < 2; ++round) {
      std::vector<Packet> packets(sizes.size());
      for (std::size_t i = 0; i < sizes.size(); ++i) {
        one.prepare(packets[i], sizes[i], way_to(other));
        std::ranges::fill(packets[i].bytes(), static_cast<std::byte>('a' + i));
      }
      one.send_packets(packets);
      EXPECT_TRUE(packets.front().bytes().empty());
      for (std::span rest{packets}; !rest.empty();)
        rest = rest.subspan(other.receive_packets(rest, 10s).size());
      for (std::size_t i = 0; i < sizes.size(); ++i) {
        EXPECT_TRUE(as_text(packets[i].bytes()) ==
                    std::string(sizes[i], static_cast<char>('a' + i)))
            << i;
        EXPECT_EQ(packets[i].peer(), one.address());
      }
    }
    EXPECT_THAT([&] { one.send(std::string(65'508, 'x'), way_to(other)); },
                test::FailsWith(Errc::kInvalidArgument, "65508 bytes"));
  });
}

TEST_P(UdpOn, AConnectedSocketHearsOnlyItsPeer) {
  on_cores(1, [] {
    UdpSocket own = bind();
    UdpSocket peer = bind();
    UdpSocket stranger = bind();
    EXPECT_THAT([&] { own.send("where?"); }, test::FailsWith(Errc::kMisuse, "connect"));
    own.connect(peer.address());
    stranger.send("no", own.address());
    peer.send("yes, and more", own.address());
    std::array<char, 3> text;
    EXPECT_TRUE(own.receive(text, 10s).truncated);
    EXPECT_EQ(std::string_view(text.data(), text.size()), "yes");
    own.send("hi");
    EXPECT_EQ(peer.receive(text, 10s).from, own.address());

    peer = bind();
    own.send("to a closed port");
    EXPECT_THAT([&] { own.receive(text, 20ms); }, test::FailsWith(Errc::kTimedOut, "datagram"));
  });
}

TEST_P(UdpOn, OneFiberWaitsOnManySockets) {
  on_cores(1, [] {
    UdpSocket first = bind();
    UdpSocket second = bind();
    std::array<char, 8> text;
    for (int round = 0; round < 3; ++round) {
      EXPECT_FALSE(wait_any(2ms, first, second));
      spawn([&] { first.send("x", way_to(second)); });
      EXPECT_EQ(wait_any(10s, first, second), 1U);
      EXPECT_EQ(second.receive(text, 0s).size, 1U);
    }
    EXPECT_FALSE(with_timeout(2ms, [&] { first.receive(text); }));
  });
}

TEST(UdpInKernel, ASocketThatHasMetAClosedPortIsNotReady) {
  run({.cores = 1}, [] {
    auto socket = UdpSocket::bind("0");
    auto peer = std::optional{UdpSocket::bind("0")};
    socket.connect(peer->address());
    peer.reset();
    socket.send("lost");
    EXPECT_FALSE(wait_any(20ms, socket));
  });
}

TEST_P(UdpOn, TheCoresShareAPort) {
  on_cores(2, [] {
    UdpSocket first = bind(0, {.share_port = true});
    const Address address = way_to(first);
    std::atomic<int> received = 0;
    const auto count = [&](UdpSocket& socket) {
      int own = 0;
      std::array<char, 8> text;
      for (const Time limit = Clock::now() + 10s; received < 40 && Clock::now() < limit;) {
        if (!wait_any(1ms, socket)) continue;
        socket.receive(text);
        ++own;
        ++received;
      }
      EXPECT_GT(own, 0);
    };
    FiberGroup fibers;
    fibers.spawn([&] { count(first); });
    on_core(1, [&] {
      UdpSocket second = bind(address.port(), {.share_port = true});
      EXPECT_THAT([&] { first.send("", address); }, test::FailsWith(Errc::kMisuse, "core"));
      for (int i = 0; i < 40; ++i) bind().send("x", address);
      count(second);
    });
    fibers.join();
    EXPECT_EQ(received, 40);
  });
}

TEST_P(UdpOn, WhatAFullSocketDropsIsCounted) {
  on_cores(1, [] {
    UdpSocket socket = bind();
    const std::string text(1'000, 'x');
    for (int i = 0; i < 20'000; ++i) socket.send(text, socket.address());
    std::size_t received = 0;
    for (Packet packet; wait_any(10ms, socket);)
      received += socket.receive_packets({&packet, 1}).size();
    EXPECT_GT(dropped("socket_full"), 0);
    EXPECT_EQ(dropped("socket_full"), 20'000 - received);
  });
}

TEST(UdpDevices, OneThatCannotBeUsedIsExplained) {
  const auto start = [](const std::string& device) {
    return [=] {
      run({.cores = 1, .udp = "dpdk://" + device + "?address=192.0.2.2/24"},
          [] { UdpSocket::bind("0.0.0.0:0"); });
    };
  };
  EXPECT_THAT(start("ff:ff.7"), test::FailsWith(Errc::kInvalidArgument, "pippin nic list"));
  EXPECT_THAT(start("net_af_packet,iface=none"),
              test::FailsWith(Errc::kInvalidArgument, "no interface"));
  EXPECT_THAT(start("net_unheard_of"), test::FailsWith(Errc::kUnavailable, "no driver"));
}

}  // namespace
}  // namespace pippin::net
