#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <pippin/sched/time.h>

#include "net/stack/headers.h"

namespace pippin::net::stack {

/// The parsed form of `Options::udp`.
struct Settings {
  static constexpr std::size_t kMostPorts = 8;

  /// Returns `nullopt` if `text` selects the kernel's UDP. Throws `Errc::kInvalidArgument`.
  static std::optional<Settings> parse(std::string_view text);

  bool is_on_link(Ip ip) const { return ((ip ^ address) & mask) == 0; }

  /// A /31 or /32 network has no broadcast address of its own.
  bool is_broadcast(Ip ip) const {
    return ip == kEveryIp || (ip == (address | ~mask) && std::popcount(mask) < 31);
  }

  std::vector<std::string> devices;  ///< As DPDK names them, with their arguments.
  Ip address = 0;
  Ip mask = 0;
  Ip gateway = 0;
  std::size_t mtu = 1'500;
  bool is_mtu_given = false;
  std::map<Ip, Mac> neighbours;
  bool offloads = true;
  Duration nap = std::chrono::microseconds{200};
};

std::string text_of(Ip ip);

}  // namespace pippin::net::stack
