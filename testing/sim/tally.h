#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace pippin::sim {

/// What a trial tests.
enum class Subject : std::uint8_t { kStore, kLocks, kCluster };

/// How often trials reached each rare path. It may be copied as bytes.
struct Tally {
  enum Event : std::uint8_t {
    kSeeds,
    kCalls,
    kVerbs,
    kLostCas,
    kCombinedLocally,
    kCombinedGlobally,
    kAbsorbed,
    kQueueTimeouts,
    kFreedChunks,
    kAddressHits,
    kGrowths,
    kGrowthsHelped,
    kShrinks,
    kExpired,
    kEvicted,
    kCollections,
    kBytesMoved,
    kTransactions,
    kTransactionRetries,
    kIntentsResolved,
    kRefusedWrites,
    kUnknownOutcomes,
    kDumps,
    kWrongClocks,
    kStops,
    kPowerLosses,
    kPauses,
    kBrokenConnections,
    kCrashes,  // Followed by one for each further `InjectedFault::Cue`.
    kCrashedWaiters,
    kCrashedHolders,
    kCrashedCoordinators,
    kCrashedLastOfBatch,
    kLockTakeovers,
    kLostLeases,
    kLockOrdersChecked,
    kLostNodes,
    kAddedNodes,
    kDrains,
    kCutsFromEtcd,
    kMapVersions,
    kEvents,
  };

  static constexpr std::array<std::string_view, kEvents> kNames{"seeds",
                                                                "calls",
                                                                "verbs",
                                                                "lost_cas",
                                                                "combined_locally",
                                                                "combined_globally",
                                                                "absorbed",
                                                                "queue_timeouts",
                                                                "freed_chunks",
                                                                "address_hits",
                                                                "growths",
                                                                "growths_helped",
                                                                "shrinks",
                                                                "expired",
                                                                "evicted",
                                                                "collections",
                                                                "bytes_moved",
                                                                "transactions",
                                                                "transaction_retries",
                                                                "intents_resolved",
                                                                "refused_writes",
                                                                "unknown_outcomes",
                                                                "dumps",
                                                                "wrong_clocks",
                                                                "stops",
                                                                "power_losses",
                                                                "pauses",
                                                                "broken_connections",
                                                                "crashes",
                                                                "crashed_waiters",
                                                                "crashed_holders",
                                                                "crashed_coordinators",
                                                                "crashed_last_of_batch",
                                                                "lock_takeovers",
                                                                "lost_leases",
                                                                "lock_orders_checked",
                                                                "lost_nodes",
                                                                "added_nodes",
                                                                "drains",
                                                                "cuts_from_etcd",
                                                                "epochs"};

  /// Whether trials of `subject` count `event`.
  static constexpr bool applies(std::size_t event, Subject subject) {
    if (event <= kCalls || (event >= kPauses && event <= kCrashes)) return true;
    if (event == kVerbs || event == kEvicted || (event >= kRefusedWrites && event <= kPowerLosses))
      return subject != Subject::kLocks;
    return subject == (event >= kLostNodes       ? Subject::kCluster
                       : event >= kLockTakeovers ? Subject::kLocks
                                                 : Subject::kStore);
  }

  Tally& operator+=(const Tally& other) {
    for (std::size_t event = 0; event < kEvents; ++event) counts[event] += other.counts[event];
    return *this;
  }

  std::array<std::uint64_t, kEvents> counts{};
};

}  // namespace pippin::sim
