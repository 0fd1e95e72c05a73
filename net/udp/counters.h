#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "runtime/metrics.h"

namespace pippin::net {

/// Why a packet was dropped. docs/udp.md explains each reason.
enum class Drop : std::uint8_t {
  kShort,
  kOversized,
  kMalformed,
  kChecksum,
  kUnsupported,
  kNotOurs,
  kNoSocket,
  kSocketFull,
  kOverlap,
  kIncomplete,
  kUnresolved,
  kCoreBusy,
  kNoBuffer,
  kDeviceBusy,
  kMissed,
};

struct UdpCounters {
  static constexpr std::array kReasons{"short",       "oversized",   "malformed",  "checksum",
                                       "unsupported", "not_ours",    "no_socket",  "socket_full",
                                       "overlap",     "incomplete",  "unresolved", "core_busy",
                                       "no_buffer",   "device_busy", "missed"};

  std::uint64_t& operator[](Drop reason) { return drops[static_cast<std::size_t>(reason)]; }

  void report(runtime::Metrics& metrics, const std::string& backend) const {
    metrics.counter({"pippin_udp_received_total", "Datagrams that a program has received."},
                    received, {{"backend", backend}});
    metrics.counter({"pippin_udp_sent_total", "Datagrams that it has sent."}, sent,
                    {{"backend", backend}});
    for (std::size_t i = 0; i < drops.size(); ++i) {
      metrics.counter({"pippin_udp_dropped_total", "Packets that were dropped."}, drops[i],
                      {{"backend", backend}, {"reason", kReasons[i]}});
    }
  }

  std::uint64_t received = 0;
  std::uint64_t sent = 0;
  std::array<std::uint64_t, kReasons.size()> drops{};
};

}  // namespace pippin::net
