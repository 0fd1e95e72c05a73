#pragma once

#include <string>
#include <string_view>

#include "rdma/node_requests.h"
#include "rdma/sim/nic.h"

namespace pippin::rdma::sim {

/// How an unruly network treats verbs and messages. Chances are in thousandths.
struct Disorder {
  Duration jitter{5'000};  ///< The longest normal delay of each step of a verb or piece.
  unsigned stalls = 1;     ///< The chance that a step takes up to `longest_stall` instead.
  Duration longest_stall = std::chrono::milliseconds{5};
  unsigned slow_writes = 0;  ///< The extra chance of a stall for a WRITE that ends its batch.
  unsigned torn_transfers = 200;
  unsigned split_atomics = 500;  ///< Time passes between the atomic's read and its write.
  unsigned lost_messages = 1;
  unsigned slow_messages = 0;      ///< The extra chance of a stall for a message.
  unsigned refused_messages = 10;  ///< The sender must try again.
};

/// What a simulated memory node and its network are like.
struct Settings {
  enum class Network {
    kModelled,  ///< As `nic` says.
    kUnruly,    ///< As `disorder` says.
    kInstant,   ///< For loading much data quickly.
  };

  /// Reads what follows the `?` of a URL. Throws `Errc::kInvalidArgument`.
  static Settings parse(std::string_view query);

  Network network = Network::kModelled;
  std::uint32_t max_clients = kMaxClients;
  NicFigures nic{};
  Disorder disorder{};
};

}  // namespace pippin::rdma::sim
