#pragma once

#include <array>
#include <bitset>
#include <string>
#include <vector>

#include <pippin/kv/store.h>

#include "kv/access/write.h"
#include "rdma/sim/settings.h"
#include "testing/sim/tally.h"

namespace pippin::sim {

enum class Fault : std::uint8_t {
  kDelay,
  kLoss,
  kPause,
  kBreak,
  kCrash,
  kFull,
  kClock,
  kStop,
  kPower
};
inline constexpr std::array<std::string_view, 9> kFaultNames{
    "delay", "loss", "pause", "break", "crash", "full", "clock", "stop", "power"};

/// What the user has fixed. The seed chooses the rest.
struct Constraints {
  Subject subject = Subject::kStore;
  std::string index{};
  std::string sync{};
  std::bitset<kFaultNames.size()> faults = std::bitset<kFaultNames.size()>{}.set();
};

/// A fault to inject into a client.
struct InjectedFault {
  /// The event that selects the client. The fault strikes after `steps` more of that client's verbs
  /// and messages.
  enum class Cue : std::uint8_t { kAnyTime, kWaiter, kHolder, kCoordinator, kLastOfBatch, kWaking };

  Fault fault{};  ///< `kPause`, `kBreak` or `kCrash`.
  Cue cue{};
  std::uint64_t occasion = 0;  ///< How many occurrences of the cue to skip.
  std::uint64_t steps = 0;
  /// The length of a pause. For a break or a crash, how long verbs in flight may still take effect.
  Duration length{};
};

/// All that sets one trial apart from another.
struct Scenario {
  struct ComputeNode {
    unsigned cores = 0;
    unsigned fibers_per_core = 0;
    std::size_t memory_node = 0;
    kv::Options options;
    Duration clock_error{};
  };

  /// How the keys are made to collide, if the index allows such keys to be chosen.
  enum class KeyCollisions : std::uint8_t { kNone, kQueue, kBucketAndFingerprint };

  static constexpr std::uint64_t kRegionSize = kMiB;

  static Scenario of(std::uint64_t seed, const Constraints& constraints);

  std::string describe() const;

  std::size_t memory_nodes = 1;
  rdma::sim::Settings network;
  /// If set, each node starts nearly full, with this many bytes free.
  std::optional<std::uint64_t> free_memory;
  std::vector<ComputeNode> compute_nodes;
  std::vector<InjectedFault> injected_faults;

  /// No faults are injected, so no wait may time out and no small write may be refused.
  bool is_calm = false;

  unsigned keys = 0;
  unsigned other_keys = 0;  ///< Inserted and erased in bursts.
  bool scans = false;
  bool batches = false;  ///< Pipelines and `multi_get`.
  bool compacts = false;
  bool poisons = false;
  bool dumps = false;

  // For the trials in which memory nodes fail too.
  bool has_operator = false;  ///< A single memory node, with no cluster, is stopped and restarted.
  bool has_data_folders = false;
  bool loses_power = false;
  bool has_unequal_nodes = false;

  /// With any of these three, or with versions, dumps or restarts, the calls are checked by a
  /// search for a serial order.
  bool transacts = false;
  bool only_transacts = false;
  bool expires = false;
  bool evicts = false;
  bool needs_serial_order() const {
    return transacts || batches || expires || evicts || dumps || loses_power || has_operator ||
           weights[static_cast<std::size_t>(kv::Operation::kCompareAndSet)] != 0;
  }

  KeyCollisions collisions{};
  std::array<unsigned, kv::kOperations> weights{};
  unsigned calls_per_fiber = 0;
  std::size_t longest_padding = 0;  ///< The most padding in a value.
  Duration longest_rest{};          ///< The longest pause, taken before one call in eight.
};

}  // namespace pippin::sim
