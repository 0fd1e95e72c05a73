#include "apps/bench/udp_load.h"

#include <sys/socket.h>

#include <pippin/sched/fiber.h>

#include "base/bytes.h"
#include "base/fail.h"

namespace pippin::bench {
namespace {

using namespace std::chrono_literals;

const char* any_address_for(const net::Address& peer) {
  if (peer.family() == AF_INET6) return "[::]:0";
  return peer.is_loopback() ? "127.0.0.1:0" : "0.0.0.0:0";
}

}  // namespace

void echo_datagrams(net::UdpSocket& socket, std::size_t batch) {
  std::vector<std::byte> buffer(64 * kKiB);
  std::vector<net::Packet> packets(batch);
  for (;;) {
    try {
      if (batch > 1) {
        socket.send_packets(socket.receive_packets(packets));
      } else {
        const net::Datagram datagram = socket.receive(buffer);
        socket.send(std::span{buffer}.first(datagram.size), datagram.from);
      }
    } catch (const Error&) {
      // The reply could not be sent. Keep serving the other senders.
    }
  }
}

UdpFlow::UdpFlow(const net::Address& server, const Plan& plan)
    : plan_{plan}, socket_{net::UdpSocket::bind(any_address_for(server))} {
  socket_.connect(server);
  net::Packet echo;
  for (const Time limit = Clock::now() + 10s; Clock::now() < limit;) {
    socket_.send("");
    if (!await_echoes({&echo, 1}).empty()) return;
  }
  fail(Errc::kTimedOut, "no echo has come from {} in 10 seconds; start one there with --serve",
       server.to_string());
}

void UdpFlow::run(Time begin, Time end, Measurement& result) {
  FiberGroup pacer{OnFailure::kCancelOthers};
  if (plan_.rate != 0) pacer.spawn([&] { send_at_rate(end); });
  std::vector<net::Packet> packets(plan_.batch);
  for (Time now = Clock::now(); now < end || settled_ < sent_;) {
    const bool refills = plan_.rate == 0 && now < end;
    if (refills) send_new(plan_.in_flight - std::min(sent_ - settled_, plan_.in_flight), packets);
    const std::span<net::Packet> echoes = await_echoes(packets);
    now = Clock::now();
    if (echoes.empty()) settled_ = sent_;
    bool are_whole = true;
    for (const net::Packet& echo : echoes) {
      // For example, a late echo of the constructor's empty probe.
      if (echo.bytes().size() != plan_.size) {
        are_whole = false;
        continue;
      }
      const auto stamp = load<Stamp>(echo.bytes().data());
      settled_ = std::clamp(stamp.number + 1, settled_, sent_);
      ++echoed_;
      if (now < begin || now >= end) continue;
      ++result.operations;
      result.record(now - Time{Duration{stamp.nanoseconds}});
    }
    if (refills && are_whole) stamp_and_send(echoes, now);
  }
  pacer.join();
}

void UdpFlow::send_new(std::uint64_t count, std::span<net::Packet> packets) {
  while (count != 0) {
    const std::span<net::Packet> some =
        packets.first(std::min<std::uint64_t>(count, packets.size()));
    for (net::Packet& packet : some) {
      socket_.prepare(packet, plan_.size);
      std::ranges::fill(packet.bytes(), std::byte{'e'});
    }
    stamp_and_send(some, Clock::now());
    count -= some.size();
  }
}

void UdpFlow::stamp_and_send(std::span<net::Packet> packets, Time now) {
  for (const net::Packet& packet : packets) {
    const Stamp stamp{sent_++, now.time_since_epoch().count()};
    std::memcpy(packet.bytes().data(), &stamp, sizeof stamp);
  }
  socket_.send_packets(packets, 10s);
}

void UdpFlow::send_at_rate(Time end) {
  std::vector<net::Packet> packets(plan_.batch);
  const Time start = Clock::now();
  for (Time now = start; now < end; now = Clock::now()) {
    const auto due = static_cast<std::uint64_t>(seconds_in(now - start) * plan_.rate) + 1;
    send_new(std::min<std::uint64_t>(due - sent_, plan_.batch), packets);
    const std::chrono::duration<double> next{static_cast<double>(sent_) / plan_.rate};
    sleep_until(std::min(start + std::chrono::ceil<Duration>(next), end));
  }
}

std::span<net::Packet> UdpFlow::await_echoes(std::span<net::Packet> into) {
  try {
    return socket_.receive_packets(into, 100ms);
  } catch (const Error& error) {
    if (error.code() != Errc::kTimedOut) throw;
    return {};
  }
}

}  // namespace pippin::bench
