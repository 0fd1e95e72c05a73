#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include <pippin/sched/time.h>

#include "rdma/verb.h"

namespace pippin::rdma::sim {

/// The figures of the NIC model. docs/simulator.md names the source of each.
struct NicFigures {
  double round_trip_ns = 2'700;  ///< Of a small READ or atomic, posted alone.
  double message_ns = 1'600;     ///< One way, posted alone.
  double gigabits = 100;
  double reads_per_us = 111;
  double writes_per_us = 92;
  double atomics_per_us = 50;
  double atomics_per_address_per_us = 3;
  double outstanding_reads = 16;  ///< READs and atomics, per queue pair.
  double cached_pairs = 256;      ///< Queue pairs whose state the NIC has at hand.
  double pair_miss_ns = 10;       ///< Of the engine's time, to fetch another pair's state.
  double cores_per_host = 1;      ///< How many cores of a runtime share one NIC.
  double doorbell_ns = 180;       ///< Processor time for each doorbell,
  double post_ns = 48;            ///< and for each verb or message.
};

/// Models a NIC as a pipeline: an inbound link, an engine, a lock per address for
/// atomics, and an outbound link. Each stage serves one verb at a time, first come, first served.
class Nic {
 public:
  /// Where one queue pair was last put in a NIC's cache.
  struct CachedPair {
    std::size_t place = 0;
    std::uint64_t serial = 0;
  };

  explicit Nic(const NicFigures& figures);

  // A client's NIC only adds the time that a verb waits for it, since `round_trip_ns` has the rest.

  /// For a client's NIC: returns when a verb that is ready now has left.
  Time send(const Verb& verb, CachedPair& pair, Time now);

  /// For a client's NIC: returns when a response that arrives at this time is delivered.
  Time receive(const Verb& verb, Time arrival);

  /// For a memory node's NIC: takes a verb that has arrived, and returns when it takes effect.
  Time admit(const Verb& verb, CachedPair& pair, Time now);

  /// Sends the response to a verb that has just taken effect, and returns when it reaches the
  /// client.
  Time answer(const Verb& verb, Time now);

  Duration posting_cost(std::size_t verbs) const;
  Duration one_way() const { return one_way_; }
  Duration message_delay() const { return message_delay_; }
  std::size_t outstanding_reads() const { return outstanding_reads_; }

 private:
  /// Finer than `Duration`, since a verb takes only a few nanoseconds of each stage.
  using Picoseconds = std::chrono::duration<std::int64_t, std::pico>;

  /// A pipeline stage, which serves one verb at a time.
  class Stage {
   public:
    /// Reserves the stage for `length`, no earlier than `ready`. Returns when the reservation
    /// starts.
    Time reserve(Time ready, Picoseconds length);

   private:
    Time free_at_{};
    Picoseconds fraction_{};  // The fraction of a nanosecond to add to `free_at_`.
  };

  static Picoseconds interval(double per_us) {
    return Picoseconds{static_cast<std::int64_t>(1e6 / per_us)};
  }
  Picoseconds wire_time(std::size_t payload) const;
  Time pass_engine(const Verb& verb, CachedPair& pair, Time ready);
  Picoseconds fetch(CachedPair& pair);

  NicFigures figures_;
  Duration one_way_;
  Duration message_delay_;
  std::size_t outstanding_reads_;
  Stage link_in_;
  Stage engine_;
  Stage link_out_;
  std::vector<Stage> address_locks_;
  std::vector<std::uint64_t> cache_;  // The serial numbers of the pairs in it.
  std::uint64_t fetches_ = 0;
};

}  // namespace pippin::rdma::sim
