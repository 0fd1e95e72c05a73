#include <set>

#include <pippin/pippin.h>

#include "tests/net/wire.h"
#include "tests/support/expect_error.h"
#include "tests/support/fibers.h"

namespace pippin::net::stack::trial {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

const char* const kKnownPeer = "&neighbour=192.0.2.1@02:00:00:00:00:01&nap_us=10000";

std::uint64_t dropped(Drop reason) { return Lane::here()->station.counters[reason]; }

Address at(const std::string& text) { return Address::resolve(text).front(); }

std::vector<std::string> all_in(UdpSocket& socket) {
  std::vector<std::string> texts;
  for (Packet packet; wait_any(0s, socket);)
    texts.emplace_back(as_text(socket.receive_packets({&packet, 1}).front().bytes()));
  return texts;
}

TEST(UdpStack, TheChecksumIsThatOfRfc1071sExample) {
  const std::array<std::uint8_t, 8> bytes{0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7};
  EXPECT_EQ(Checksum{}.add(bytes_of(bytes)).folded(), Big16{0xddf2}.as_stored());
}

TEST(UdpStack, EachBadPacketIsDroppedAndCountedForItsReason) {
  const std::string good = udp_frame(9, 7, "hello");
  const auto with = [&](std::size_t place, char byte) {
    return std::string{good}.replace(place, 1, 1, byte);
  };
  const std::vector<std::pair<Drop, std::string>> cases{
      {Drop::kShort, good.substr(0, 13)},
      {Drop::kShort, good.substr(0, 30)},
      {Drop::kShort, good.substr(0, good.size() - 1)},
      {Drop::kShort, with(39, 99)},
      {Drop::kOversized, udp_frame(9, 7, std::string(1'500, 'x'))},
      {Drop::kOversized, fragment_frame(1, 65'512, false, "past the end")},
      {Drop::kMalformed, with(14, 0x44)},
      {Drop::kMalformed, with(39, 7)},
      {Drop::kMalformed, fragment_frame(1, 0, true, "ragged")},
      {Drop::kMalformed, ip_frame({.protocol = 17, .from = kOurIp, .to = kOurIp}, good.substr(34))},
      {Drop::kChecksum, with(22, 1)},
      {Drop::kChecksum, with(43, 'a')},
      {Drop::kUnsupported, with(13, 1)},
      {Drop::kUnsupported, ip_frame({.protocol = 6, .from = kTheirIp, .to = kOurIp}, "tcp")},
      {Drop::kNotOurs, with(5, 9)},
      {Drop::kNotOurs, ip_frame({.protocol = 17, .from = kTheirIp, .to = kTheirIp}, "")},
      {Drop::kNoSocket, udp_frame(9, 8, "")},
  };
  test::on_one_core([&] {
    Wire& wire = Wire::plug_in(kKnownPeer);
    auto socket = UdpSocket::bind("0.0.0.0:7");
    for (const auto& [reason, frame] : cases) {
      const std::uint64_t before = dropped(reason);
      wire.arriving = {frame, good};
      wire.settle();
      EXPECT_EQ(dropped(reason), before + 1) << testing::PrintToString(frame);
      EXPECT_THAT(all_in(socket), testing::ElementsAre("hello"));
    }
    ASSERT_EQ(wire.sent.size(), 1U);
    EXPECT_EQ(wire.sent[0].frame.substr(34, 2), "\3\3");  // The port is unreachable.
  });
}

TEST(UdpStack, NoFlippedBitEverChangesWhatIsDelivered) {
  test::on_one_core([] {
    Wire& wire = Wire::plug_in(kKnownPeer);
    auto socket = UdpSocket::bind("0.0.0.0:7");
    Random random{1};
    for (int round = 0; round < 3'000; ++round) {
      const std::string text(random.below(50), static_cast<char>(round));
      std::string& frame = wire.arriving.emplace_back(udp_frame(9, 7, text));
      const std::size_t place = random.below(frame.size());
      frame[place] = static_cast<char>(frame[place] ^ 1 << random.below(8));
      wire.settle();
      const bool is_in_the_senders_mac = place >= 6 && place < 12;
      ASSERT_EQ(all_in(socket), std::vector(is_in_the_senders_mac ? 1 : 0, text)) << place;
    }
  });
}

TEST(UdpStack, FragmentsArePutTogetherInAnyOrderUnlessTheyOverlap) {
  test::Stepper{3, 1}.run([] {
    Wire& wire = Wire::plug_in(kKnownPeer);
    auto socket = UdpSocket::bind("0.0.0.0:7");
    Random random{2};
    for (std::uint16_t id = 0; id < 60; ++id) {
      std::string text(id == 0 ? 65'507 : 1'500 + random.below(9'000), '\0');
      for (char& letter : text) letter = static_cast<char>(random.next());
      const std::string whole = udp_bytes(9, 7, text);
      std::vector<std::string> frames;
      for (std::size_t offset = 0, size = 0; offset < whole.size(); offset += size) {
        size = 8 * (2 + random.below(184));
        frames.push_back(
            fragment_frame(id, offset, offset + size < whole.size(), whole.substr(offset, size)));
      }
      for (std::size_t i = 0; i < frames.size(); ++i)
        std::swap(frames[i], frames[random.below(i + 1)]);
      const bool overlaps = id % 3 == 1;
      if (overlaps) wire.arriving.push_back(fragment_frame(id, 8, true, "forgery!"));
      wire.arriving.insert(wire.arriving.end(), frames.begin(), frames.end());
      wire.settle();
      ASSERT_TRUE(all_in(socket) == std::vector(overlaps ? 0 : 1, text)) << id;
    }
    std::uint64_t overlaps = 0;
    on_each_core([&] { overlaps += dropped(Drop::kOverlap); });
    EXPECT_EQ(overlaps, 20U);
  });
}

TEST(UdpStack, AFloodOfFragmentsKeepsOnlySoManyAndThoseNotForLong) {
  test::on_one_core([] {
    Wire& wire = Wire::plug_in(kKnownPeer);
    for (std::uint16_t id = 0; id < 1'000; ++id)
      wire.arriving.push_back(fragment_frame(id, 64'000, true, "12345678"));
    wire.settle();
    EXPECT_EQ(dropped(Drop::kIncomplete), 1'000 - Reassembly::kMostDatagrams);
    EXPECT_EQ(wire.buffers, 0U);
    sleep_for(3s);
    EXPECT_EQ(dropped(Drop::kIncomplete), 1'000U);
  });
}

TEST(UdpStack, SilentNeighboursHoldOnlySoManyBuffersAndAreAskedThreeTimes) {
  test::on_one_core([] {
    Wire& wire = Wire::plug_in("&nap_us=10000");
    auto socket = UdpSocket::bind("0.0.0.0:7");
    for (int i = 0; i < 5'000; ++i)
      socket.send("anybody?", at("192.0.2." + std::to_string(10 + i % 200) + ":9"));
    wire.settle();
    EXPECT_EQ(wire.buffers, kMostHeldBack);
    sleep_for(4s);
    EXPECT_EQ(wire.buffers, 0U);
    EXPECT_EQ(dropped(Drop::kUnresolved), 5'000U);
    EXPECT_EQ(wire.sent.size(), 3 * 200U);
  });
}

TEST(UdpStack, ADatagramWaitsForItsGatewayWhoseAnswerReachesEveryCore) {
  test::Stepper{2, 1}.run([] {
    Wire& wire = Wire::plug_in("&gateway=192.0.2.1&nap_us=10000");
    on_core(1, [] { UdpSocket::bind("0.0.0.0:0").send("far", at("198.51.100.7:9")); });
    wire.settle();
    wire.arriving.push_back(arp_frame(Arp::kReply, kTheirIp));
    wire.settle();
    ASSERT_EQ(wire.sent.size(), 2U);
    EXPECT_THAT(wire.sent[1].frame, testing::StartsWith(text_from(kTheirMac)));
    EXPECT_THAT(wire.sent[1].frame, testing::EndsWith("far"));
    EXPECT_EQ(wire.sent[1].core, 0U);  // The only one with a queue.
  });
}

TEST(UdpStack, SlowSocketsDropOnlyTheirOwnAndHoldOnlySoManyBuffers) {
  test::on_one_core([] {
    Wire& wire = Wire::plug_in(kKnownPeer);
    std::vector<UdpSocket> slow;
    for (std::uint16_t port = 100; port < 105; ++port) {
      slow.push_back(UdpSocket::bind("0.0.0.0:" + std::to_string(port)));
      wire.arriving.insert(wire.arriving.end(), 1'100, udp_frame(9, port, "unread"));
    }
    auto quick = UdpSocket::bind("0.0.0.0:7");
    wire.arriving.push_back(udp_frame(9, 7, "read"));
    wire.settle();
    EXPECT_THAT(all_in(quick), testing::ElementsAre("read"));
    EXPECT_EQ(dropped(Drop::kSocketFull), 5 * (1'100 - Mailbox::kMostDatagrams));
    EXPECT_EQ(wire.buffers, kMostLent);
    EXPECT_EQ(all_in(slow.back()), std::vector<std::string>(Mailbox::kMostDatagrams, "unread"));
  });
}

TEST(UdpStack, WithoutRssFlowsAreSteeredOverTheCoresAndRepliesOverThePorts) {
  test::Stepper{4, 1}.run([] {
    Wire& wire = Wire::plug_in(kKnownPeer, {{kOurMac}, {{2, 0, 0, 0, 0, 3}, 2}});
    std::map<std::string, std::set<unsigned>> cores_of_flow;
    on_each_core([&] {
      auto socket = UdpSocket::bind("0.0.0.0:7", {.share_port = true});
      sleep_for(1ms);
      for (int i = 0; this_core() == 0 && i < 200; ++i) {
        wire.arriving.push_back(
            udp_frame(static_cast<std::uint16_t>(1'000 + i % 50), 7, std::to_string(i % 50)));
      }
      std::array<Packet, 16> room;
      std::size_t served = 0;
      while (wait_any(50ms, socket)) {
        const std::span<Packet> packets = socket.receive_packets(room);
        for (const Packet& packet : packets)
          cores_of_flow[std::string{as_text(packet.bytes())}].insert(this_core());
        served += packets.size();
        socket.send_packets(packets);
      }
      EXPECT_GT(served, 10U);
    });
    EXPECT_THAT(cores_of_flow, testing::Each(testing::Pair(testing::_, testing::SizeIs(1))));
    std::map<std::string, std::set<unsigned>> ports_of_flow;
    for (const Wire::Sent& each : wire.sent)
      ports_of_flow[each.frame.substr(kAllHeaders)].insert(each.port);
    EXPECT_THAT(ports_of_flow, testing::Each(testing::Pair(testing::_, testing::SizeIs(1))));
    EXPECT_EQ(wire.sent.size(), 200U);
    EXPECT_NEAR(static_cast<double>(std::ranges::count(wire.sent, 1U, &Wire::Sent::port)), 100, 50);
  });
}

TEST(UdpStack, ADatagramFindsItsSocketOnAnyOf200Cores) {
  test::Stepper{200, 1}.run([] {
    Wire& wire = Wire::plug_in(kKnownPeer);
    for (const unsigned core : {63U, 64U, 199U}) {
      on_core(core, [&] {
        auto socket = UdpSocket::bind("0.0.0.0:7");
        wire.arriving.push_back(udp_frame(1'000, 7, "far"));
        EXPECT_TRUE(wait_any(50ms, socket));
      });
    }
  });
}

TEST(UdpStack, AnEchoLeavesInTheBufferThatItCameIn) {
  test::on_one_core([] {
    Wire& wire = Wire::plug_in(kKnownPeer);
    auto socket = UdpSocket::bind("192.0.2.2:7");
    wire.arriving.push_back(udp_frame(9, 7, "same"));
    Packet packet;
    socket.receive_packets({&packet, 1});
    EXPECT_EQ(wire.buffers, 1U);
    const std::string_view frame{as_text(packet.bytes()).data() - kAllHeaders, kAllHeaders + 4};
    socket.send_packets({&packet, 1});
    const std::string in_place{frame};
    wire.settle();
    EXPECT_EQ(wire.sent.at(0).frame, in_place);
  });
}

TEST(UdpStack, APortThatIsDownHoldsItsSendersOnlyForAWhile) {
  test::on_one_core([] {
    Wire& wire = Wire::plug_in(kKnownPeer);
    wire.is_up = false;
    auto socket = UdpSocket::bind("0.0.0.0:7");
    const auto send_many = [&](Deadline deadline) {
      for (int i = 0; i < 1'000; ++i) socket.send("lost", at("192.0.2.1:9"), deadline);
    };
    EXPECT_THAT([&] { send_many(10ms); }, FailsWith(Errc::kTimedOut, "NIC"));
    send_many(1s);
    EXPECT_GT(dropped(Drop::kDeviceBusy), 1'000U);
  });
}

TEST(UdpStack, CoresTakeTurnsAtASlowPortAndLoseNothingAsTheyStop) {
  std::array<int, 3> early{};
  int total = 0;
  test::Stepper{3, 1}.run([&] {
    Wire& wire = Wire::plug_in(kKnownPeer);
    wire.take = [&, turn = 0](const std::string& frame) mutable {
      if (++turn % 8 == 0) return false;
      if (total++ < 6'000) ++early.at(static_cast<std::size_t>(frame.back()));
      return true;
    };
    on_each_core([] {
      auto socket = UdpSocket::bind("0.0.0.0:0");
      const Address peer = at("192.0.2.1:9");
      for (int i = 0; i < 5'000; ++i)
        socket.send(std::string(64, static_cast<char>(this_core())), peer);
    });
  });
  EXPECT_THAT(early, testing::Each(testing::Gt(300)));
  EXPECT_EQ(total, 15'000);
}

TEST(UdpStack, MistakesAreNamed) {
  const auto refused = [](const std::string& text, const char* cause) {
    EXPECT_THAT([&] { Settings::parse(text); }, FailsWith(Errc::kInvalidArgument, cause));
  };
  refused("fast", "dpdk://DEVICE");
  refused("dpdk://eth1", "lacks an address");
  refused("dpdk://eth1?address=192.0.2.2/24&gateway=198.51.100.1", "on the stack's network");
  refused("dpdk://eth1?address=192.0.2.2", "prefix");
  refused("dpdk://eth1?address=192.0.2.255/24", "broadcast");
  refused("dpdk://eth1?adress=192.0.2.2/24", "it has address");
  refused("dpdk://eth1?address=192.0.2.2/24&mtu=64", "576");
  refused("dpdk://eth1?address=192.0.2.2/24&neighbour=192.0.2.1@2:3", "MAC");
  EXPECT_EQ(Settings::parse(" DPDK://a + b ? Address = 192.0.2.2/24 & MTU=9000\r\n")->devices,
            (std::vector<std::string>{"a", "b"}));

  test::on_one_core([] {
    Wire::plug_in(kKnownPeer);
    auto socket = UdpSocket::bind("0.0.0.0:7");
    EXPECT_THAT([] { UdpSocket::bind("0.0.0.0:7", {.share_port = true}); },
                FailsWith(Errc::kUnavailable, "in use"));
    EXPECT_THAT([&] { socket.send("", at("198.51.100.7:9")); },
                FailsWith(Errc::kUnavailable, "gateway"));
    EXPECT_THAT([&] { socket.send("", at("9")); }, FailsWith(Errc::kUnavailable, "loopback"));
  });
}

}  // namespace
}  // namespace pippin::net::stack::trial
